// The rules for a call that mutates. They hold for ATen ops too, with one operand per tensor.
#pragma once

#include <cstddef>

#include <opwright/call/overlap.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether the caller's own memory is to change.
inline bool is_written(const Operand& operand) {
  return operand.param->mutated && operand.tensor &&
         operand.tensor->access != TensorRef::Access::immutable;
}

/// Throws if a write is not allowed, or if two could collide.
inline void check_writes(Operands operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_written(operands[i])) continue;
    const auto& [param, tensor, value] = operands[i];
    if (tensor->access == TensorRef::Access::read_only) {
      fail({"it writes ", param->name, ", which is read-only"});
    }
    if (overlaps_itself(*tensor)) {
      fail({param->name, " is mutated, but several of its elements share memory. Pass a copy"});
    }
    for (const Operand& other : operands.first(i)) {
      if (!is_written(other) || !share_memory(*other.tensor, *tensor)) continue;
      fail({other.param->name, " and ", param->name, " are both mutated, but they overlap"});
    }
  }
}

/// Whether an input needs a copy, so that the kernel reads the values from before the call, as it
/// would in a compiled graph.
inline bool is_overwritten(const Operand& input, Operands operands) {
  if (input.param->mutated) return false;
  for (const Operand& other : operands) {
    if (is_written(other) && share_memory(*other.tensor, *input.tensor)) return true;
  }
  return false;
}

OPWRIGHT_END_DETAIL
