// Runs a portable kernel, or a Metal shader, on PyTorch's tensors.
#pragma once

#include <cstddef>
#include <utility>

#include <opwright/hosts/torch/arguments.hpp>
#include <opwright/hosts/torch/contract.hpp>
#include <opwright/hosts/torch/metal.hpp>
#include <opwright/hosts/torch/resources.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class PortableCall {
 public:
  PortableCall(const Operator& self, const Kernel& kernel, c10::Device device)
      : self_(self), kernel_(kernel), device_(device), frame_(self.op, kernel) {}

  /// The test harness passes an `allocate` that puts guards around the results.
  template <class Allocate>
  OPWRIGHT_GLUE void run(const Contract& contract, Stack& stack, const Allocate& allocate) {
    const Op& op = self_.op;
    // An argument's copy replaces the tensor whose sizes the contract reads, so results come first.
    for (const Param& result : op.results) {
      const SizeVector<int64_t> sizes = contract.sizes_of(result);
      element_count(sizes.data(), sizes.size());
      add_result(result, allocate(sizes, kScalarTypes[kernel_.dtype(result)], device_));
    }
    IValue* arguments = self_.arguments(stack);
    for (size_t i = 0; i < op.arguments.size(); ++i) add_argument(op.arguments[i], arguments[i]);

    if (device_.is_mps()) {
      run_shader(arguments);
    } else {
      TorchResources resources(device_);
      frame_.run(resources.host());
    }
    write_backs_.commit();
    self_.finish(stack, results_.data(), results_.size());
  }

 private:
  void add_result(const Param& param, at::Tensor result) {
    results_.push_back(std::move(result));
    const at::Tensor& tensor = results_.back().toTensor();
    if (kernel_.has(param, OPWRIGHT_PARAM_ZEROED)) tensor.zero_();
    const c10::IntArrayRef sizes = tensor.sizes();
    frame_.set_tensor(param, tensor.mutable_data_ptr(), sizes.data(), nullptr, sizes.size());
  }

  OPWRIGHT_GLUE void add_argument(const Param& param, IValue& value) {
    if (!param.type.holds_tensors() || is_absent(value)) {
      frame_.set(param, plain_value(value, param.type));
    } else if (!add_tensor(param, value.toTensor())) {
      value = write_backs_.replace(param, value.toTensor(), contiguous_copy(value.toTensor()));
      add_tensor(param, value.toTensor());
    }
  }

  OPWRIGHT_GLUE bool add_tensor(const Param& param, const at::Tensor& tensor) {
    const void* data = param.mutated ? tensor.mutable_data_ptr() : tensor.const_data_ptr();
    // Arrays from elsewhere can start at any byte.
    if ((reinterpret_cast<uintptr_t>(data) & (tensor.itemsize() - 1)) != 0) return false;
    if (device_.is_mps() && !tensor.is_contiguous()) return false;
    const c10::IntArrayRef sizes = tensor.sizes();
    return frame_.set_tensor(param, data, sizes.data(), tensor.strides().data(), sizes.size());
  }

  OPWRIGHT_GLUE opwright_value plain_value(const IValue& boxed, TypeCode type) {
    if (is_absent(boxed)) return {};
    if (type.required().is_list())
      return list_value(boxed.toListRef(), type.required().unwrapped());
    switch (type.kind) {
      case OPWRIGHT_KIND_REAL: return real_value(boxed.toDouble());
      case OPWRIGHT_KIND_STRING: return string_value(boxed.toStringRef());
      case OPWRIGHT_KIND_BOOLEAN: return integer_value(boxed.toBool() ? 1 : 0);
      default: return integer_value(concrete_integer(boxed));
    }
  }

  OPWRIGHT_COLD opwright_value list_value(c10::ArrayRef<IValue> items, TypeCode type) {
    return lists_.list(items.size(), [&](size_t i) { return plain_value(items[i], type); });
  }

  OPWRIGHT_COLD void run_shader(const IValue* arguments) const {
    const Op& op = self_.op;
    Tensors tensors(op.signature->param_count);
    for (const size_t i : self_.tensors) {
      if (arguments[i].isTensor()) tensors[op.arguments[i].slot] = arguments[i].toTensor();
    }
    for (size_t i = 0; i < results_.size(); ++i)
      tensors[op.results[i].slot] = results_[i].toTensor();
    run_metal(op, kernel_, frame_, tensors.data());
  }

  const Operator& self_;
  const Kernel& kernel_;
  c10::Device device_;
  Frame frame_;
  Results results_;
  WriteBacks write_backs_;
  ValueStore lists_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
