// What a backward or a jvp needs of a call, and when it cannot give what is needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <opwright/base/buffer.hpp>
#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// For a backward, whether each result has a gradient. For a jvp, whether each argument has a
/// tangent.
using Flowing = std::span<const bool>;

/// How much of an argument or result must last until a derivative is called.
enum class Kept : uint8_t { nothing, outline, whole };  // An outline has no elements.

inline Kept kept_for(const Op& op, const Derivative& derivative, const Param& param) {
  Kept kept = Kept::nothing;
  for (const Source& source : derivative.inputs) {
    if (source.kind == Source::Kind::none || source.kind == Source::Kind::need) continue;
    if (source.cut_to != kNone && &op.results[source.cut_to] == &param) return Kept::whole;
    if (&op.param_of(source) != &param) continue;
    if (source.kind == Source::Kind::value) return Kept::whole;
    // A backward runs only if a gradient flows, so a single one is never zeros.
    const bool always_flows = source.kind == Source::Kind::flow && source.is_of_result &&
                              op.results.size() == 1 && !param.is_tensor_list();
    if (!always_flows) kept = Kept::outline;
  }
  return kept;
}

/// Throws unless a tensor of this rank has the size that a source asks for.
inline void check_rank(const Op& op, const Derivative& derivative, const Source& source,
                       int64_t rank) {
  if (-rank <= source.dimension && source.dimension < rank) return;
  const std::string& name = op.param_of(source).name;
  fail({derivative.rule->name, " takes ", name, ".size(", source.dimension, "), but ", name,
        " has rank ", rank});
}

/// A result with a gradient that the backward would not see, or null.
inline const Param* dropped_gradient(const Op& op, Flowing flowing) {
  for (const Param& result : op.results) {
    if (result.index >= flowing.size() || !flowing[result.index]) continue;
    if (!op.backward.takes_flow(result.index)) return &result;
  }
  return nullptr;
}

inline constexpr const char* kOnlyFirstDerivatives =
    "a formula gives only first derivatives. For a second, give its op a .backward() or .jvp() "
    "that is a formula too, or has derivatives of its own";

/// Why the gradient of an argument cannot be computed, or nothing if it can.
inline std::string backward_obstacle(const Op& op, const Param& argument, Flowing flowing) {
  if (op.is_derived() && !op.backward.exists()) return kOnlyFirstDerivatives;
  const std::string needed = concat({"the gradient of ", argument.name, " is needed, but "});
  const auto remedy = [](const Param& param) {
    return concat({param.name, ". Add it, or say .non_differentiable(\"", param.name, "\")"});
  };
  if (!op.backward.exists()) {
    return needed +
           (op.mutates() ? "the op mutates, so it has no backward" : "the op has no .backward()");
  }
  if (!op.backward.gives(argument.index)) {
    return concat({needed, op.backward.name, " gives no grad_", remedy(argument)});
  }
  const Param* dropped = dropped_gradient(op, flowing);
  if (dropped == nullptr) return {};
  return concat({"a gradient arrives for ", dropped->name, ", but ", op.backward.name,
                 " takes no grad_", remedy(*dropped)});
}

inline void require_jvp(const Op& op) {
  if (op.jvp.exists()) return;
  if (op.is_derived()) fail({kOnlyFirstDerivatives});
  fail({"forward mode needs a derivative, but it has no .jvp()"});
}

/// Throws if the jvp would not see a tangent.
inline void check_tangents(const Op& op, Flowing flowing) {
  require_jvp(op);
  for (const Param& argument : op.arguments) {
    if (!flowing[argument.index] || op.jvp.takes_flow(argument.index)) continue;
    fail({op.jvp.name, " takes no tangent_", argument.name});
  }
}

enum class Tangent : uint8_t {
  computed,  // By the jvp.
  repeated,  // By the jvp, and then broadcast: it may have seen only the smaller inputs.
  none,      // Nothing can see it.
  poisoned,  // NaN. Only another derivative can see it, and would take none for zero.
};

/// What a differentiable result gets in forward mode. Throws if no tangent would be right.
inline Tangent plan_tangent(const Op& op, const Param& result) {
  require_jvp(op);
  if (op.jvp.gives(result.index)) {
    const bool may_be_smaller = op.broadcasts() && !op.jvp.rule->is_derived();
    return may_be_smaller && result.cut_to == kNone ? Tangent::repeated : Tangent::computed;
  }
  const bool backward_sees_it = op.backward.takes_result(result.index);
  // A backward without forward mode raises on any tangent, and one with it would use the NaN.
  const bool would_be_used = backward_sees_it && (op.backward.rule->jvp.exists() ||
                                                  op.backward.rule->mode == Op::Mode::composite);
  if (!result.hidden || would_be_used) fail({op.jvp.name, " gives no tangent_", result.name});
  const bool is_seen = backward_sees_it || op.jvp.takes_result(result.index);
  return is_seen ? Tangent::poisoned : Tangent::none;
}

OPWRIGHT_END_DETAIL
