// Describes PyTorch's arguments to the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <opwright/call/plan.hpp>
#include <opwright/call/values.hpp>
#include <opwright/hosts/torch/compat/tensor.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>
#include <opwright/hosts/torch/run/traced_sizes.hpp>

OPWRIGHT_BEGIN_DETAIL

/// As with built-in ops, an input of rank 0 on the CPU goes with tensors on any device.
inline bool is_host_scalar(const Param& param, const at::Tensor& tensor) {
  return tensor.is_cpu() && !param.mutated && !param.stays_on_cpu && tensor.dim() == 0;
}

/// The one device of a call's tensors, or the CPU if none says otherwise.
inline c10::Device common_device(const TorchOp& self, const IValue* arguments) {
  if (self.anchored && self.tensors.empty()) return arguments[-1].toTensor().device();
  CommonDevice<c10::Device> device;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (is_host_scalar(param, tensor) || (param.stays_on_cpu && tensor.is_cpu())) continue;
    device.add(param, tensor.device());
  }
  return device.value_or(at::kCPU);
}

/// Enough to plan a call.
inline TensorRef describe_type(const at::Tensor& tensor, c10::IntArrayRef sizes) {
  TensorRef type{.dtype = kScalarTypes.from_host(tensor.scalar_type()), .sizes = sizes};
  if (type.dtype == OPWRIGHT_NO_DTYPE) type.other_dtype = dtype_name(tensor.scalar_type());
  return type;
}

inline void require_storage(const Param& param, const at::Tensor& tensor) {
  const c10::Storage& storage = storage_of(tensor);
  if (!(tensor.is_cpu() || tensor.is_cuda() || tensor.is_mps()) || !storage || tensor.is_nested())
    return;
  int64_t last = tensor.storage_offset();
  if (tensor.is_contiguous()) {
    last += tensor.numel() - 1;
  } else {
    for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  }
  if (tensor.numel() == 0 || static_cast<size_t>(last + 1) * tensor.itemsize() <= storage.nbytes())
    return;
  storage_is_gone(param, storage.nbytes());
}

/// Enough to run it, if its back end can have a portable kernel.
inline TensorRef describe(const Param& param, const at::Tensor& tensor) {
  TensorRef described = describe_type(tensor, tensor.sizes());
  if (!tensor.has_storage()) return described;
  require_storage(param, tensor);
  // Asking for a pointer to write through ends a lazy clone's sharing. A TensorRef has no const.
  void* data =
      param.mutated ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
  described.data = static_cast<std::byte*>(data);
  described.item_bytes = described.stride_unit = static_cast<int64_t>(tensor.itemsize());
  described.strides = tensor.strides().data();
  if (tensor.is_mps()) described.buffer = storage_of(tensor).data();
  return described;
}

/// The arguments of a portable op. It borrows them.
class TorchOperands {
 public:
  /// For a call that runs.
  TorchOperands(const Op& op, const IValue* arguments)
      : operands_(op.arguments.size(), [&](size_t i) {
          const Param& param = op.arguments[i];
          if (param.type.holds_tensors()) return tensors(param, arguments[i], describe);
          return Operand(param, value_of(arguments[i], param.type));
        }) {}

  /// For a call that is only planned. Its sizes may be symbolic, and become codes of `traced`.
  TorchOperands(const Op& op, const IValue* arguments, TracedSizes& traced)
      : operands_(op.arguments.size(), [&](size_t i) {
          const Param& param = op.arguments[i];
          const auto describe_traced = [&](const Param&, const at::Tensor& tensor) {
            TensorRef type = describe_type(tensor, traced.encode_all(tensor.sym_sizes()));
            if (op.follows_layout()) type.strides = traced.encode_all(tensor.sym_strides()).data();
            return type;
          };
          if (param.type.holds_tensors()) return tensors(param, arguments[i], describe_traced);
          if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
            return Operand(param, integer_value(traced.encode(arguments[i].toSymInt())));
          }
          const bool is_planned = i == op.out_dtype || param.type.is(OPWRIGHT_KIND_BOOLEAN);
          return Operand(param, is_planned ? value_of(arguments[i], param.type) : opwright_value{});
        }) {}

  Operands all() const { return operands_; }

 private:
  template <class Describe>
  Operand tensors(const Param& param, const IValue& boxed, const Describe& described) {
    if (!param.is_tensor_list()) {
      if (is_absent(boxed)) return {param, opwright_value{}};
      return {param, described(param, boxed.toTensor())};
    }
    // AOTInductor passes an empty list as None.
    const auto items = boxed.isNone() ? c10::ArrayRef<IValue>() : boxed.toListRef();
    return tensor_lists_.add(param, items.size(), [&](size_t k) {
      if (is_absent(items[k])) fail({Slot{param, k}.name(), " is None"});
      return described(param, items[k].toTensor());
    });
  }

  opwright_value value_of(const IValue& boxed, TypeCode type) {
    if (is_absent(boxed)) return {};
    if (type.required().is_list()) {
      const c10::ArrayRef<IValue> items = boxed.toListRef();
      return lists_.list(items.size(),
                         [&](size_t i) { return value_of(items[i], type.required().unwrapped()); });
    }
    switch (type.kind) {
      case OPWRIGHT_KIND_REAL: return real_value(boxed.toDouble());
      case OPWRIGHT_KIND_STRING: return string_value(boxed.toStringRef());
      case OPWRIGHT_KIND_DTYPE: return string_value(dtype_name(boxed.toScalarType()));
      case OPWRIGHT_KIND_BOOLEAN: return integer_value(boxed.toBool() ? 1 : 0);
      default: return integer_value(concrete_integer(boxed));
    }
  }

  ValueStore lists_;
  TensorLists tensor_lists_;
  Buffer<Operand> operands_;
};

/// One value per result of a portable op, to put its tensors in: None, or an empty list.
inline void start_results(const Op& op, Results& results) {
  results.resize(op.results.size());
  if (op.first_list == kNone) return;
  for (const Param& result : op.results) {
    if (result.is_tensor_list()) results[result.index] = list_of(c10::TensorType::get(), {});
  }
}

inline void put_result(Results& results, Slot slot, at::Tensor tensor) {
  IValue& result = results[slot.param.index];
  if (slot.item != kNone) return result.toList().push_back(std::move(tensor));
  result = std::move(tensor);
}

/// The results that a portable op's shape text promises for some arguments, on any device.
class PlannedResults {
 public:
  /// Throws if the arguments do not fit.
  PlannedResults(const Op& op, const IValue* arguments)
      : operands_(op, arguments, traced_), plan_(op, operands_.all(), kAnyDevice, &traced_) {}

  const Plan& plan() const { return plan_; }

  at::ScalarType dtype_of(const Param& result) const {
    return kScalarTypes.to_host(plan_.dtype_of(result));
  }

  SizeVector<c10::SymInt> sizes_of(Slot result) const { return decoded(plan_.sizes_of(result)); }

  /// For a result that follows its inputs. Any other is contiguous.
  SizeVector<c10::SymInt> strides_of(const Param& result) const {
    return decoded(plan_.layout_of(result).strides_of(plan_.sizes_of({result})));
  }

 private:
  SizeVector<c10::SymInt> decoded(Extents codes) const {
    SizeVector<c10::SymInt> values;
    for (const int64_t code : codes) values.push_back(traced_.decode(code));
    return values;
  }

  TracedSizes traced_;
  TorchOperands operands_;
  Plan plan_;
};

OPWRIGHT_END_DETAIL
