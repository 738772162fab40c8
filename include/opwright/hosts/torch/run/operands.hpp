// Describes PyTorch's arguments to the engine.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/call/layout.hpp>
#include <opwright/call/plan.hpp>
#include <opwright/call/values.hpp>
#include <opwright/hosts/torch/compat/tensor.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>
#include <opwright/hosts/torch/run/traced_sizes.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr DTypeMap<at::ScalarType> kScalarTypes(at::ScalarType::Undefined,
                                                       {
                                                           {"bool", at::kBool},
                                                           {"int8", at::kChar},
                                                           {"int16", at::kShort},
                                                           {"int32", at::kInt},
                                                           {"int64", at::kLong},
                                                           {"uint8", at::kByte},
                                                           {"uint16", at::kUInt16},
                                                           {"uint32", at::kUInt32},
                                                           {"uint64", at::kUInt64},
                                                           {"float16", at::kHalf},
                                                           {"bfloat16", at::kBFloat16},
                                                           {"float32", at::kFloat},
                                                           {"float64", at::kDouble},
                                                       });

/// The one device of a call's tensors, or the CPU if there are none.
inline c10::Device common_device(const TorchOp& self, const IValue* arguments) {
  if (self.anchored && self.tensors.empty()) return arguments[-1].toTensor().device();
  CommonDevice<c10::Device> device;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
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

/// FSDP and others free or shrink the storage of a tensor that keeps its sizes.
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
  fail({"the storage of ", param.name, " has been freed or shrunk, to ", storage.nbytes(),
        " bytes"});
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
          if (is_given_tensor(arguments[i])) {
            return Operand(param, describe(param, arguments[i].toTensor()));
          }
          return Operand(param, value_of(arguments[i], param.type));
        }) {}

  /// For a call that is only planned. Its sizes may be symbolic, and become codes of `traced`.
  TorchOperands(const Op& op, const IValue* arguments, TracedSizes& traced)
      : operands_(op.arguments.size(), [&](size_t i) {
          const Param& param = op.arguments[i];
          if (is_given_tensor(arguments[i])) {
            const at::Tensor& tensor = arguments[i].toTensor();
            TensorRef type = describe_type(tensor, traced.encode_all(tensor.sym_sizes()));
            if (op.is_elementwise()) type.strides = traced.encode_all(tensor.sym_strides()).data();
            return Operand(param, type);
          }
          if (!param.type.is(OPWRIGHT_KIND_INTEGER)) return Operand(param, opwright_value{});
          return Operand(param, integer_value(traced.encode(arguments[i].toSymInt())));
        }) {}

  Operands all() const { return operands_; }

 private:
  static bool is_given_tensor(const IValue& value) { return value.isTensor() && !is_absent(value); }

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
      case OPWRIGHT_KIND_BOOLEAN: return integer_value(boxed.toBool() ? 1 : 0);
      default: return integer_value(concrete_integer(boxed));
    }
  }

  ValueStore lists_;
  Buffer<Operand> operands_;
};

/// The results that a portable op's shape text promises for some arguments, on any device.
class PlannedResults {
 public:
  /// Throws if the arguments do not fit.
  PlannedResults(const Op& op, const IValue* arguments)
      : operands_(op, arguments, traced_), plan_(op, operands_.all(), kAnyDevice, &traced_) {}

  const Kernel& kernel() const { return plan_.kernel(); }

  at::ScalarType dtype_of(const Param& result) const {
    return kScalarTypes.to_host(plan_.dtype_of(result));
  }

  SizeVector<c10::SymInt> sizes_of(const Param& result) const {
    return decoded(plan_.sizes_of(result));
  }

  /// For an elementwise op. The results of any other are contiguous.
  SizeVector<c10::SymInt> strides_of(const Param& result) {
    const Layout layout(plan_.batch().size(), operands_.all(), &traced_);
    return decoded(layout.strides_of(plan_.sizes_of(result)));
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
