// The rules for a call that mutates. They hold for ATen ops too, with one operand per tensor.
#pragma once

#include <cstddef>
#include <string>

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
    if (tensor->access == TensorRef::Access::copy) {
      fail({"it writes ", param->name,
            ", which was exported as a copy, so the write would be lost"});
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

/// The warning for a mutated argument that is copied in and out, the first time. Otherwise nothing.
inline std::string copy_warning(const Op& op, const Param& param, size_t bytes) {
  if (!op.copy_warning.claim()) return {};
  const std::string fix = op.portable() ? "declare the view opwright::strided"
                                        : concat({"say .strided(\"", param.name, "\")"});
  return named_error(op,
                     concat({"the kernel cannot take ", param.name,
                             " with its layout, so each such call copies all its ", bytes,
                             " bytes in and out. Pass a contiguous, aligned tensor, or ", fix}));
}

OPWRIGHT_END_DETAIL
