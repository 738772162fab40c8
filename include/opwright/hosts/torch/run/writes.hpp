// Keeps the writes of a call whose tensors the engine does not pass on itself.
#pragma once

#include <cstddef>
#include <vector>

#include <opwright/call/writes.hpp>
#include <opwright/hosts/torch/compat/transforms.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The tensor that has the elements, from behind any vmaps. Null if none has, as under tracing.
inline const at::Tensor* memory_of(const at::Tensor& tensor) {
  if (!is_plain(tensor)) return nullptr;
  if (const BatchWrapper* wrapper = batch_wrapper_of(tensor)) return memory_of(wrapper->value());
  const c10::DispatchKeySet wrappers{c10::DispatchKey::Functionalize, c10::DispatchKey::Python,
                                     c10::DispatchKey::FuncTorchGradWrapper};
  const bool is_real = tensor.has_storage() && !tensor.is_meta() &&
                       !tensor.key_set().has_any(wrappers) &&
                       !storage_of(tensor).device().is_meta();
  return is_real ? &tensor : nullptr;
}

/// Applies the engine's rules for writes to any op's tensors, and copies the inputs that need it.
inline void separate_writes(
    const TorchOp& self, IValue* arguments,
    TensorMapper copy = [](const at::Tensor& t) { return t.clone(); }) {
  c10::SmallVector<Operand, 4> written;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    const at::Tensor* memory = param.mutated ? memory_of(tensor) : nullptr;
    if (memory != nullptr) written.emplace_back(param, describe(param, *memory));
  }
  const Writes writes(written);
  for (const size_t i : self.tensors) {
    const Param& param = self.op.arguments[i];
    if (param.mutated) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      const at::Tensor* memory = memory_of(tensor);
      return memory != nullptr && writes.overwrite(describe(param, *memory)) ? copy(tensor)
                                                                             : tensor;
    });
  }
}

/// The copies that stand in for mutated arguments.
class WriteBacks {
 public:
  /// Returns `copy`, and remembers it if the kernel writes to it.
  at::Tensor replace(const Param& param, const at::Tensor& original, at::Tensor copy) {
    if (param.mutated) pairs_.push_back({original, copy});
    return copy;
  }

  void commit() const {
    for (const auto& [original, copy] : pairs_) original.copy_(copy);
  }

 private:
  struct Pair {
    at::Tensor original;
    at::Tensor copy;
  };

  std::vector<Pair> pairs_;
};

/// Calls an op that mutates on copies of its conjugated and negated views. PyTorch's own fallback
/// for those takes every such op to return its mutated argument.
inline void run_resolved(const TorchOp& self, const c10::OperatorHandle& handle, Stack& stack) {
  // The copies would hide an overlap.
  self.naming_errors([&] { separate_writes(self, self.arguments(stack)); });
  WriteBacks write_backs;
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
    return write_backs.replace(param, tensor, contiguous_copy(tensor));
  });
  handle.callBoxed(stack);
  write_backs.commit();
}

OPWRIGHT_END_DETAIL
