// PyTorch's compilers cannot handle an op that hides a result, returns its argument or takes no
// tensor. Such an op is a wrapper that they trace through, around an inner op.
#pragma once

#include <string>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool takes_tensors(const Op& op) {
  for (const Param& argument : op.arguments) {
    if (argument.type.holds_tensors()) return true;
  }
  return false;
}

/// PyTorch finds a call's device, also that of a fake result, only in its tensor arguments. So an
/// op that makes tensors from none gets an empty one as its first argument.
inline bool needs_anchor(const Op& op) {
  bool makes_tensors = false;
  for (const Param& result : op.results) {
    makes_tensors = makes_tensors || result.type.holds_tensors();
  }
  return makes_tensors && !takes_tensors(op) && op.mode != Op::Mode::composite;
}

/// Whether the kernels belong to an inner op, with a schema that compilers can handle, and the
/// public op is a wrapper that they trace through.
inline bool needs_wrapper(const Op& op) {
  bool changes_results = false;
  for (const Param& result : op.results) {
    changes_results = changes_results || result.hidden || result.same_as != kNone;
  }
  return needs_anchor(op) || (changes_results && op.mode != Op::Mode::composite);
}

/// The name that the inner op of "demo::add" has, if there is one: "demo::_add".
inline std::string name_behind_wrapper(std::string name) {
  return name.insert(name.find(':') + 2, "_");
}

/// The name of the op that has the kernels.
inline std::string inner_name(const Op& op) {
  return needs_wrapper(op) ? name_behind_wrapper(op.full_name()) : op.full_name();
}

/// The inner op returns hidden results too, and no argument.
inline std::string inner_results_text(const Op& op) {
  std::string text;
  for (const Param& result : op.results) {
    if (result.same_as == kNone) append_item(text, {type_text(result.type)});
  }
  return concat({"(", text, ")"});
}

OPWRIGHT_END_DETAIL
