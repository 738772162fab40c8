// One call of a portable op, the same in every host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/determinism.hpp>
#include <opwright/call/nest_plan.hpp>
#include <opwright/call/plan.hpp>
#include <opwright/call/row_watch.hpp>
#include <opwright/call/services.hpp>
#include <opwright/call/write_watch.hpp>
#include <opwright/call/writes.hpp>

OPWRIGHT_BEGIN_DETAIL

class Call {
 public:
  /// Throws if the arguments do not fit.
  Call(const Op& op, Operands operands, Services& services)
      : op_(op),
        operands_(operands),
        services_(services),
        plan_(op, operands, device_of_kernels(op, services.device())),
        frame_(op, plan_) {}

  const Plan& plan() const { return plan_; }

  /// The results end up with the host.
  void run() {
    if (op_.is_formula()) return run_formula();
    const Writes writes(operands_);
    for (const Param& result : op_.results) pass_result(result);
    for (const Operand& operand : operands_) pass_argument(operand, writes);
    note_wanted_results();
    keep_deterministic(frame_, services_);
    const Services::Watches watches = services_.watches(op_);
    const bool is_watched = (watches.rows || watches.writes) && !services_.device().runs_shaders;
    is_watched ? launch_watched(watches) : services_.launch(frame_);
    for (const auto& [operand, copy] : written_copies_) {
      services_.copy_out(operand->slot(), *operand->tensor, copy);
    }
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
  void run_formula() {
    const auto has_tensor = [](const Operand& operand) { return operand.tensor.has_value(); };
    const Param& first = *std::ranges::find_if(operands_, has_tensor)->param;
    const auto sizes = plan_.sizes_of({first});
    NestPlan nest(op_, sizes, layout_of(first));
    // The gradient of an input that was broadcast to nothing is a sum of no terms.
    const bool zeroed = element_count(sizes) == 0;
    for (const Param& result : op_.results) {
      frame_.set(result, nest.skip(result));
      if (plan_.count_of(result) == 0) continue;
      allocate_in(layout_of(result), result, zeroed,
                  [&](const TensorRef& tensor) { frame_.set(result, nest.add(result, tensor)); });
    }
    for (const Operand& operand : operands_) {
      const Param& param = *operand.param;
      frame_.set(param, operand.tensor ? nest.add(param, addressable(operand)) : operand.value);
    }
    nest.merge();
    services_.launch(frame_);
  }

  OPWRIGHT_OUT_OF_LINE void launch_watched(Services::Watches watches) {
    const WatchedCall call(frame_, services_);
    watches.rows ? launch_checking_rows(frame_, call) : call.launch();
    if (!watches.writes) return;
    const WriteWatch writes(call);
    writes.check_inputs();
    writes.check_results();
  }

  TensorRef addressable(const Operand& operand) {
    const TensorRef& tensor = *operand.tensor;
    return tensor.is_addressable() ? tensor : copy_in(operand.slot(), tensor);
  }

  TensorRef copy_in(Slot argument, const TensorRef& tensor) {
    tensor.bytes();  // No host is asked for a size that overflows.
    auto* copy = static_cast<std::byte*>(services_.copy_in(argument, tensor));
    return {.dtype = tensor.dtype, .sizes = tensor.sizes, .data = copy};
  }

  Layout layout_of(const Param& result) const {
    return plan_.layout_of(result, services_.allocates_any_layout());
  }

  std::byte* allocate(Slot result, const TensorRef& type, bool zeroed) {
    type.bytes();  // Likewise.
    return static_cast<std::byte*>(services_.allocate(result, type, zeroed));
  }

  /// The tensor that `use` gets is valid only until it returns.
  template <class Use>
  void allocate_in(const Layout& layout, const Param& result, bool zeroed, const Use& use) {
    const auto sizes = plan_.sizes_of({result});
    const auto strides = layout.strides_of(sizes);
    TensorRef tensor{.dtype = plan_.dtype_of(result), .sizes = sizes, .strides = strides.data()};
    tensor.bytes();  // Then no stride overflows either.
    if (tensor.is_contiguous()) tensor.strides = nullptr;
    tensor.data = allocate({result}, tensor, zeroed);
    use(tensor);
  }

  void pass_result(const Param& result) {
    const bool zeroed = plan_.kernel().has(result, OPWRIGHT_PARAM_ZEROED);
    if (result.is_tensor_list()) frame_.begin_list(result);
    plan_.for_each_tensor(result, [&](Slot slot) {
      if (result.layout_like != kNone) {
        return allocate_in(layout_of(result), result, zeroed,
                           [&](const TensorRef& tensor) { frame_.set_strided(slot, tensor); });
      }
      const auto sizes = plan_.sizes_of(slot);
      const TensorRef type{.dtype = plan_.dtype_of(result), .sizes = sizes};
      frame_.set_contiguous(slot, allocate(slot, type, zeroed), sizes);
    });
  }

  void pass_argument(const Operand& operand, const Writes& writes) {
    const Param& param = *operand.param;
    if (operand.tensor) {
      param.broadcasts ? pass_broadcast(operand, writes) : pass_tensor(operand, writes);
    } else if (param.is_tensor_list()) {
      frame_.begin_list(param);
      for (const Operand& item : tensors_of(operand)) pass_tensor(item, writes);
    } else {
      frame_.set(param, operand.value);
    }
  }

  void pass_tensor(const Operand& operand, const Writes& writes) {
    const TensorRef& tensor = *operand.tensor;
    const bool is_safe = operand.param->mutated ? is_written(operand) : !writes.overwrite(tensor);
    if (is_safe && pass_without_copy(operand.slot(), tensor)) return;
    if (is_written(operand)) {
      const std::string warning = copy_warning(op_, *operand.param, tensor.bytes());
      if (!warning.empty()) services_.warn(warning);
    }
    void* copy = copy_in(operand.slot(), tensor).data;
    if (is_written(operand)) written_copies_.emplace_back(&operand, copy);
    frame_.set_contiguous(operand.slot(), copy, tensor.sizes);
  }

  void pass_broadcast(const Operand& operand, const Writes& writes) {
    const TensorRef& tensor = *operand.tensor;
    const Slot slot = operand.slot();
    const auto sizes = plan_.sizes_of(slot);
    if (!writes.overwrite(tensor) && pass_without_copy(slot, Repeated(tensor, sizes).tensor())) {
      return;
    }
    // A view has one stride for all of `...`, so only that is written out, unless for a shader.
    const Buffer<int64_t, 8> stored(sizes.size(), [&](size_t d) {
      const size_t from_end = sizes.size() - d;
      if (from_end > slot.param.shape.dimensions.size() || services_.device().runs_shaders) {
        return sizes[d];
      }
      return from_end <= tensor.rank() ? tensor.sizes[tensor.rank() - from_end] : 1;
    });
    const TensorRef copy = copy_in(slot, Repeated(tensor, stored).tensor());
    frame_.set_strided(slot, Repeated(copy, sizes).tensor());
  }

  /// Returns false if the kernel needs a copy.
  bool pass_without_copy(Slot slot, const TensorRef& tensor) {
    if (!tensor.is_addressable()) return false;
    if (services_.device().runs_shaders && !tensor.is_contiguous()) return false;
    return frame_.set_strided(slot, tensor);
  }

  void note_wanted_results() {
    for (const Param& result : op_.results) {
      frame_.set_wanted(result, plan_.count_of(result) != 0 && services_.wants(result));
    }
    for (const Param& result : op_.results) {
      if (result.cut_to != kNone) frame_.set_wanted(op_.results[result.cut_to], true);
    }
  }

  void trim(const Param& result) {
    const Param& counter = op_.results[result.cut_to];
    if (const auto count = services_.read_count(counter, frame_.value(counter).data)) {
      const opwright_value& whole = frame_.value(result);
      services_.trim(result, whole.data, kept_rows(op_, result, *count, whole.sizes[0]));
    }
  }

  const Op& op_;
  Operands operands_;
  Services& services_;
  Plan plan_;
  Frame frame_;
  std::vector<std::pair<const Operand*, void*>> written_copies_;
};

OPWRIGHT_END_DETAIL
