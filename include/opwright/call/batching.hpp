// How an op runs on a batch, under vmap, and on the shards of distributed tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <opwright/base/buffer.hpp>
#include <opwright/call/sizes.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether every tensor that the op writes has `...`. If every batched input has it too, a batch
/// can join `...` and run as one call. Random numbers would differ, since they go by the index.
inline bool slices_are_independent(const Op& op) {
  for (const Param& result : op.results) {
    if (!result.shape.has_ellipsis) return false;
  }
  for (const Param& argument : op.arguments) {
    if (argument.mutated && !argument.shape.has_ellipsis) return false;
  }
  return op.portable() && !op.side_effects && !op.draws();
}

/// Whether a shard along `...` can run alone. In lists, `...` differs from position to position.
inline bool runs_on_shards(const Op& op) {
  return slices_are_independent(op) && op.first_list == kNone;
}

/// Whether shards along `...` can run the backward alone too. Each then gives a term of the sum
/// that a gradient without `...` is.
inline bool backward_runs_on_shards(const Op& op) {
  const Op* rule = op.backward.rule;
  if (rule == nullptr || !rule->portable() || !runs_on_shards(op)) return false;
  for (const Param& param : rule->arguments) {
    const Source& source = op.backward.inputs[param.index];
    if (!source.is_whole()) continue;
    if (param.shape.has_ellipsis != op.param_of(source).shape.has_ellipsis) return false;
  }
  if (op.backward.outputs.size() != rule->results.size()) return false;
  for (const Param& result : rule->results) {
    const Param& argument = op.arguments[op.backward.outputs[result.index]];
    if (result.shape.has_ellipsis != argument.shape.has_ellipsis) return false;
  }
  return !rule->side_effects;
}

/// Which dimension of the call's `...`, of `batch_rank`, each of a tensor's runs along. kNone for a
/// named one, and for one that is broadcast.
inline Buffer<size_t> batch_axes(const Param& param, Extents sizes, size_t batch_rank) {
  const size_t leading = leading_rank(param, sizes.size());
  const size_t missing = param.broadcasts ? batch_rank - leading : 0;
  return {sizes.size(), [&](size_t d) {
            return d >= leading || (param.broadcasts && sizes[d] == 1) ? kNone : missing + d;
          }};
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
    // The batch must not pass for a named dimension that the tensor lacks. A loop refuses that.
    const bool has_full_rank = param->broadcasts || rank >= param->shape.dimensions.size();
    fits_rule = fits_rule && has_full_rank && (!batched || param->type.holds_tensors());
    fits_one_call = fits_one_call && (param->shape.has_ellipsis ? has_full_rank : !batched);
  }
  for (const Param& result : op.results) {
    if (!result.type.holds_tensors()) fail({"vmap cannot batch ", result.name});
  }
  return fits_rule ? Batching::rule : fits_one_call ? Batching::one_call : Batching::loop;
}

/// Whether an operand gets the batch as its first dimension, by expansion if it has none.
inline bool takes_batch(const Op& op, Batching batching, const BatchOperand& operand) {
  const Param& param = *operand.param;
  if (batching == Batching::rule) return param.type.holds_tensors();
  if (batching == Batching::loop || !param.shape.has_ellipsis) return false;
  // An input may broadcast by itself, but in a formula each slice needs a gradient of its own.
  return operand.batched || !param.broadcasts || op.formula == Op::Formula::backward;
}

/// How many dimensions of size 1 follow the batch in an argument that takes it, so that tensors
/// which broadcast still line up. A result with that argument's sizes has them too.
inline size_t batch_padding(std::span<const BatchOperand> operands, size_t argument) {
  const auto own = std::ranges::find(operands, argument,
                                     [](const BatchOperand& each) { return each.param->index; });
  if (own == operands.end() || !own->param->broadcasts) return 0;
  size_t leading = 0;
  for (const BatchOperand& each : operands) {
    if (each.param->is_tensor_list() || !own->param->shape.has_ellipsis) continue;
    leading = std::max(leading, leading_rank(*each.param, each.rank));
  }
  return std::max(leading + own->param->shape.dimensions.size(), own->rank) - own->rank;
}

OPWRIGHT_END_DETAIL
