// One call of a portable op, the same in every host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <opwright/call/adapter.hpp>
#include <opwright/call/nest_plan.hpp>
#include <opwright/call/plan.hpp>
#include <opwright/call/writes.hpp>

OPWRIGHT_BEGIN_DETAIL

class Call {
 public:
  /// Throws if the arguments do not fit.
  Call(const Op& op, Operands operands, Adapter& adapter)
      : op_(op),
        operands_(operands),
        adapter_(adapter),
        plan_(op, operands, device_of_kernels(op, adapter.device())),
        frame_(op, plan_.kernel()),
        copies_(operands.size()) {}

  /// The results end up with the host.
  void run() {
    if (op_.is_elementwise()) return run_elementwise();
    check_writes(operands_);
    for (const Param& result : op_.results) pass_result(result);
    for (const Operand& operand : operands_) pass_argument(operand);
    note_wanted_results();

    adapter_.launch(frame_);

    for (const Operand& operand : operands_) write_back(operand);
    for (const Param& result : op_.results) {
      if (result.cut_to != kNone) trim(result);
    }
  }

 private:
  /// A Metal shader has no dtypes of its own. It serves those of the op's kernels on any device.
  static std::string_view device_of_kernels(const Op& op, const DeviceKind& device) {
    return device.runs_shaders && op.metal != nullptr ? kAnyDevice : device.name;
  }

  /// Such an op mutates nothing, and reads any strides.
  void run_elementwise() {
    const Extents batch = plan_.batch();
    const Layout layout(batch.size(), adapter_.allocates_any_layout() ? operands_ : Operands());
    NestPlan nest(op_, batch, layout);
    // The gradient of an input that was broadcast to nothing is a sum of no terms.
    const bool zeroed = element_count(batch) == 0;
    for (const Param& result : op_.results) {
      const auto sizes = plan_.sizes_of(result);
      const auto strides = layout.strides_of(sizes);
      TensorRef tensor{.dtype = plan_.dtype_of(result), .sizes = sizes, .strides = strides.data()};
      tensor.bytes();
      if (tensor.is_contiguous()) tensor.strides = nullptr;
      tensor.data = static_cast<std::byte*>(adapter_.allocate(result, tensor, zeroed));
      frame_.set(result, nest.add(result, tensor));
    }
    for (const auto& [param, tensor, value] : operands_) {
      frame_.set(*param, tensor ? nest.add(*param, addressable(*param, *tensor)) : value);
    }
    nest.merge();
    adapter_.launch(frame_);
  }

  TensorRef addressable(const Param& argument, const TensorRef& tensor) {
    if (tensor.is_addressable()) return tensor;
    auto* copy = static_cast<std::byte*>(adapter_.copy_in(argument, tensor));
    return {.dtype = tensor.dtype, .sizes = tensor.sizes, .data = copy};
  }

  void pass_result(const Param& result) {
    const auto sizes = plan_.sizes_of(result);
    const TensorRef type{.dtype = plan_.dtype_of(result), .sizes = sizes};
    type.bytes();  // No host is asked for a size that overflows.
    const bool zeroed = plan_.kernel().has(result, OPWRIGHT_PARAM_ZEROED);
    frame_.set_contiguous(result, adapter_.allocate(result, type, zeroed), sizes);
  }

  void pass_argument(const Operand& operand) {
    const auto& [param, tensor, value] = operand;
    if (!tensor) return frame_.set(*param, value);
    if (pass_without_copy(operand)) return;
    if (is_written(operand)) {
      const std::string warning = copy_warning(op_, *param, tensor->bytes());
      if (!warning.empty()) adapter_.warn(warning);
    }
    copies_[param->index] = adapter_.copy_in(*param, *tensor);
    frame_.set_contiguous(*param, *copies_[param->index], tensor->sizes);
  }

  /// Returns false if the kernel needs a copy.
  bool pass_without_copy(const Operand& operand) {
    const Param& param = *operand.param;
    const TensorRef& tensor = *operand.tensor;
    if (param.mutated ? !is_written(operand) : is_overwritten(operand, operands_)) return false;
    if (!tensor.is_addressable()) return false;
    if (tensor.is_contiguous()) {
      frame_.set_contiguous(param, tensor.data, tensor.sizes);
      return true;
    }
    return !adapter_.device().runs_shaders && frame_.set_strided(param, tensor);
  }

  void note_wanted_results() {
    for (const Param& result : op_.results) frame_.set_wanted(result, adapter_.wants(result));
    for (const Param& result : op_.results) {
      if (result.cut_to != kNone) frame_.set_wanted(op_.results[result.cut_to], true);
    }
  }

  void write_back(const Operand& operand) {
    const std::optional<void*> copy = copies_[operand.param->index];
    if (copy && is_written(operand)) adapter_.copy_out(*operand.param, *operand.tensor, *copy);
  }

  void trim(const Param& result) {
    const Param& counter = op_.results[result.cut_to];
    if (const auto count = adapter_.read_count(counter, frame_.value(counter).data)) {
      const opwright_value& whole = frame_.value(result);
      adapter_.trim(result, whole.data, kept_rows(op_, result, *count, whole.sizes[0]));
    }
  }

  const Op& op_;
  Operands operands_;
  Adapter& adapter_;
  Plan plan_;
  Frame frame_;
  Buffer<std::optional<void*>> copies_;  // By argument.
};

OPWRIGHT_END_DETAIL
