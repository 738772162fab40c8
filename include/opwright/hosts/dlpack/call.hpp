// One call of a portable op on arrays: the checks, the copies, the results and the kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <string>

#include <opwright/base/buffer.hpp>
#include <opwright/hosts/dlpack/backend.hpp>
#include <opwright/hosts/dlpack/operand.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline Extents extents_of(const Param& argument, const Operand& operand) {
  if (operand.is_array) return {operand.array.sizes, operand.array.rank};
  if (argument.type.is(OPWRIGHT_KIND_INTEGER)) return {&operand.value.integer, 1};
  return Extents::absent();
}

class ArrayCall {
 public:
  /// `operands` has one entry per argument. The results, hidden ones too, end up in `backend`.
  static void run(const Op& op, const Operand* operands, Backend& backend) {
    try {
      ArrayCall(op, operands, backend).run();
    } catch (const Error& error) {
      fail({op.full_name(), ": ", error.what()});
    }
  }

 private:
  ArrayCall(const Op& op, const Operand* operands, Backend& backend)
      : op_(op), operands_(operands), backend_(backend), copies_(op.arguments.size()) {}

  void run() {
    if (!op_.portable()) fail({"it is an ATen op, so it takes only PyTorch tensors"});
    const Kernel& kernel = choose_kernel();
    Buffer<Extents> extents(op_.arguments.size());
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      extents[i] = extents_of(op_.arguments[i], operands_[i]);
    }
    const Sizes sizes(op_, extents.data());

    Frame frame(op_, kernel);
    const bool mutates = op_.mutates();
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      copies_[i] = nullptr;
      if (operands_[i].is_array) {
        set_array(frame, i, mutates && check_writes(i));
      } else {
        frame.set(op_.arguments[i], operands_[i].value);
      }
    }
    for (const Param& result : op_.results) {
      Buffer<int64_t> shape(sizes.rank(result));
      sizes.fill(result, shape.data());
      byte_count({shape.data(), shape.size()}, dl::data_type(kernel.dtype(result)).bits / 8);
      const void* data = backend_.add_result(kernel.dtype(result), {shape.data(), shape.size()},
                                             kernel.has(result, OPWRIGHT_PARAM_ZEROED));
      frame.set_tensor(result, data, shape.data(), nullptr, shape.size());
    }
    backend_.run(frame);
    finish(frame);
  }

  const Kernel& choose_kernel() const {
    const dl::Device device = backend_.device();
    Buffer<GivenDType> given(op_.arguments.size());
    std::forward_list<std::string> other_names;
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      given[i] = GivenDType::absent();
      if (!operands_[i].is_array) continue;
      const Strided& array = operands_[i].array;
      if (array.device != device) wrong_device(i);
      given[i] = GivenDType::of(dl::dtype_of(array.type));
      if (given[i].dtype != OPWRIGHT_NO_DTYPE) continue;
      given[i].name = other_names.emplace_front(dl::type_name(array.type)).c_str();
    }
    return select_kernel(op_, device.device_type == dl::kCpu ? "CPU" : "CUDA", given.data());
  }

  [[noreturn]] OPWRIGHT_COLD void wrong_device(size_t argument) const {
    const auto place = [&](size_t i) {
      return concat({op_.arguments[i].name, " is on ", dl::device_name(operands_[i].array.device)});
    };
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (!operands_[i].is_array) continue;
      if (operands_[i].array.device == operands_[argument].array.device) continue;
      fail({place(argument), ", but ", place(i)});
    }
    fail({place(argument), ", but arrays of this kind must be on ",
          dl::device_name(backend_.device())});
  }

  /// Throws if a mutated array cannot be written safely. Returns whether an input needs a copy,
  /// because the kernel might overwrite it before reading it.
  bool check_writes(size_t argument) const {
    const Param& param = op_.arguments[argument];
    const Strided& array = operands_[argument].array;
    if (param.mutated && array.read_only) fail({"it writes ", param.name, ", which is read-only"});
    if (param.mutated && may_overlap_itself(array)) {
      fail({"it writes ", param.name, ", whose elements share memory. Pass a copy"});
    }
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (i == argument || !op_.arguments[i].mutated || !operands_[i].is_array) continue;
      if (!param.mutated && bounds_overlap(array, operands_[i].array)) return true;
      if (param.mutated && i < argument && share_memory(array, operands_[i].array)) {
        fail({"it writes ", op_.arguments[i].name, " and ", param.name, ", which share memory"});
      }
    }
    return false;
  }

  void set_array(Frame& frame, size_t argument, bool must_copy) {
    const Param& param = op_.arguments[argument];
    const Strided& array = operands_[argument].array;
    Buffer<int64_t> strides(array.rank);
    if (!must_copy && array.element_strides(strides.data()) &&
        frame.set_tensor(param, array.data, array.sizes, strides.data(), array.rank)) {
      return;
    }
    copies_[argument] = backend_.pack(argument, array);
    frame.set_tensor(param, copies_[argument], array.sizes, nullptr, array.rank);
  }

  void finish(const Frame& frame) {
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (copies_[i] == nullptr || !op_.arguments[i].mutated) continue;
      backend_.unpack(i, operands_[i].array, copies_[i]);
    }
    for (size_t i = 0; i < op_.results.size(); ++i) {
      const Param& result = op_.results[i];
      if (result.cut_to == kNone) continue;
      const int64_t count =
          backend_.read_count(result.cut_to, frame.value(op_.results[result.cut_to]).data);
      backend_.trim(i, checked_rows(op_, result, count, frame.value(result).sizes[0]));
    }
  }

  const Op& op_;
  const Operand* operands_;
  Backend& backend_;
  Buffer<void*> copies_;  // Per argument, or null.
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
