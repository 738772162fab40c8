// Keeps the writes of a call whose tensors the engine does not pass on itself.
#pragma once

#include <cstddef>
#include <vector>

#include <opwright/call/writes.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool has_memory(const at::Tensor& tensor) {
  return is_plain(tensor) && tensor.has_storage();
}

/// Applies the engine's rules for writes to any op's tensors, and copies the inputs that need it.
inline void separate_writes(const TorchOp& self, IValue* arguments) {
  c10::SmallVector<Operand, 4> written;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (param.mutated && has_memory(tensor)) written.emplace_back(param, describe(param, tensor));
  }
  check_writes(written);
  for (const size_t i : self.tensors) {
    const Param& param = self.op.arguments[i];
    if (param.mutated) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      const bool copy =
          has_memory(tensor) && is_overwritten({param, describe(param, tensor)}, written);
      return copy ? tensor.clone() : tensor;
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
  WriteBacks write_backs;
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
    return write_backs.replace(param, tensor, contiguous_copy(tensor));
  });
  handle.callBoxed(stack);
  write_backs.commit();
}

OPWRIGHT_END_DETAIL
