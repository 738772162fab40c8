// How an op runs on a batch, under vmap, and on the shards of distributed tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether every tensor that the op writes has `...`. If every batched input has it too, a batch
/// can join `...` and run as one call, and a shard can run alone.
inline bool slices_are_independent(const Op& op) {
  for (const Param& result : op.results) {
    if (!result.shape.batched) return false;
  }
  for (const Param& argument : op.arguments) {
    if (argument.mutated && !argument.shape.batched) return false;
  }
  return op.portable() && !op.side_effects;
}

/// How many dimensions `...` stands for, in a tensor of that rank.
inline size_t leading_rank(const Param& param, size_t rank) {
  const size_t named = param.shape.dimensions.size();
  return param.shape.batched && rank > named ? rank - named : 0;
}

/// A tensor, or a traced number, of a call under vmap.
struct BatchOperand {
  const Param* param;
  size_t rank;  // Of one slice.
  bool batched;
};

enum class Batching : uint8_t {
  rule,      // One call of the op's vmap rule.
  one_call,  // The batch joins `...`.
  loop,
};

/// Throws if the call cannot be batched.
inline Batching plan_batch(const Op& op, std::span<const BatchOperand> operands) {
  bool fits_rule = op.vmap_rule != nullptr;
  bool fits_one_call = slices_are_independent(op);
  for (const auto& [param, rank, batched] : operands) {
    if (param->mutated && !batched) {
      fail({"under vmap the mutated argument ", param->name, " must be batched too"});
    }
    fits_rule = fits_rule && (!batched || param->type.holds_tensors());
    // The batch must not pass for a named dimension that the tensor lacks.
    const bool has_full_rank = rank >= param->shape.dimensions.size();
    fits_one_call = fits_one_call && (param->shape.batched ? has_full_rank : !batched);
  }
  for (const Param& result : op.results) {
    if (!result.type.holds_tensors()) fail({"vmap cannot batch ", result.name});
  }
  return fits_rule ? Batching::rule : fits_one_call ? Batching::one_call : Batching::loop;
}

/// Whether an operand gets the batch as its first dimension, by expansion if it has none.
inline bool takes_batch(Batching batching, const Param& param) {
  if (batching == Batching::rule) return param.type.holds_tensors();
  return batching == Batching::one_call && param.shape.batched;
}

OPWRIGHT_END_DETAIL
