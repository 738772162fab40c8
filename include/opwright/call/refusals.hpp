// The calls that PyTorch must not make, and what their callers are told.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <opwright/call/derivative.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What autograd knows of one tensor of a call.
struct TrackedOperand {
  const Param* param;
  bool needs_gradient;
  bool is_leaf;
  bool has_tangent;
};

/// Throws if the writes of a call would falsify a derivative.
inline void check_mutation(const Op& op, std::span<const TrackedOperand> given) {
  for (const auto& [param, needs_gradient, is_leaf, has_tangent] : given) {
    if (has_tangent && (param->differentiable || param->mutated)) require_jvp(op);
    if (!param->mutated) continue;
    if (!param->differentiable && (needs_gradient || has_tangent)) {
      fail({"it mutates ", param->name, ", which requires grad but is non-differentiable"});
    }
    if (op.has_derivative() && std::ranges::count(op.results, param->index, &Param::may_be) > 0) {
      fail({"a call that gives ", param->name,
            " has no derivatives, but an input requires them. Leave it out"});
    }
    if (needs_gradient && is_leaf)
      fail({"it mutates ", param->name, ", a leaf that requires grad"});
  }
}

[[noreturn]] inline void refuse_randomness() {
  fail({"it is random, and cannot follow vmap's randomness"});
}

/// For an op with no fake. It throws, or gives the text of a NotImplementedError, on which
/// torch.compile runs the op outside its graph.
inline std::string refuse_to_trace(const Op& op) {
  std::string reason = "it has no fake. Add .fake(...), .any_device() or .composite()";
  if (const opwright_option* python = op.python_module) {
    reason = concat({"its fake is in the Python module ", python->key, ". Import that",
                     python->value.size != 0 ? ". " : "", python->value});
  }
  for (const Param& result : op.results) {
    if (!result.type.holds_tensors()) reason = "it returns a value that is no tensor";
  }
  if (op.side_effects) reason = "it has side effects, which a compiler could drop or reorder";
  const std::string message = concat({"it cannot be traced or run on meta tensors: ", reason});
  // torch.compile makes up a fake for an op that mutates. In some namespaces, it runs the kernel on
  // zeros to get one.
  const std::string_view space = std::string_view(op.name).substr(0, op.name.find(':'));
  if ((op.side_effects && op.mutates()) || op.name == "fbgemm::gmm" ||
      is_one_of(space, {"aten", "prims", "debugprims", "quantized", "torchaudio", "torchtext",
                        "vision", "xla"})) {
    fail({message});
  }
  return named_error(op, message);
}

[[noreturn]] inline void refuse_fallback_in_graph() {
  fail({"it copies its tensors to the CPU and back, so a CUDA graph cannot capture it"});
}

inline std::string fallback_warning(const Op& op, std::string_view device) {
  return concat({op.full_name(), " has no kernel for ", device,
                 ", so it copies its tensors to the CPU and back"});
}

OPWRIGHT_END_DETAIL
