// PyTorch's compilers cannot handle an op that hides a result, returns its argument, takes no
// tensor or has a name that Python cannot write. Such an op is a wrapper that they trace through,
// around an inner op. So is one with a Random: its wrapper draws the seed with an op of PyTorch's
// own, which every transform knows to be random.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The dispatcher does not look into a list of lists.
inline bool shows_tensors(const Op& op) {
  for (const Param& argument : op.arguments) {
    const TypeCode type = argument.type.required();
    const TypeCode item = type.is_list() ? type.unwrapped().required() : type;
    if (item.is(OPWRIGHT_KIND_TENSOR)) return true;
  }
  return false;
}

/// PyTorch finds a call's device, also that of a fake result, only in its tensor arguments. So an
/// op that makes tensors, but shows it none, gets one as its first argument.
inline bool needs_anchor(const Op& op) {
  if (op.as_is) return false;
  bool makes_tensors = false;
  for (const Param& result : op.results) {
    makes_tensors = makes_tensors || result.type.holds_tensors();
  }
  return makes_tensors && !shows_tensors(op) && op.mode != Op::Mode::composite;
}

/// PyTorch's compilers write names into Python source.
inline bool is_python_keyword(std::string_view name) {
  return is_one_of(
      name,
      {"False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
       "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
       "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
       "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"});
}

/// A second name for an op that `torch.ops.demo.name` cannot reach, or else its own.
inline std::string python_name(std::string full_name) {
  const size_t begin = full_name.find(':') + 2;
  const std::string name = full_name.substr(begin, full_name.find('.') - begin);
  const bool is_taken = is_python_keyword(name) || is_one_of(name, {"name", "_dir"});
  return is_taken ? full_name.insert(begin + name.size(), "_") : full_name;
}

inline bool has_python_name(const Op& op) { return python_name(op.name) == op.name; }

/// Whether the kernels belong to an inner op, with a schema that compilers can handle, and the
/// public op is a wrapper that they trace through.
inline bool needs_wrapper(const Op& op) {
  if (op.as_is) return false;
  bool changes_results = false;
  for (const Param& result : op.results) {
    changes_results = changes_results || result.hidden || result.returned_argument() != kNone;
  }
  return needs_anchor(op) || !has_python_name(op) || op.draws() ||
         (changes_results && op.mode != Op::Mode::composite);
}

/// Whether dispatch modes are shown its wrapper, and not the inner op. Without a tensor, a call
/// reaches them before it reaches the wrapper.
inline bool shows_wrapper(const Op& op) {
  return needs_wrapper(op) && !needs_anchor(op) && op.mode != Op::Mode::composite;
}

/// Whether all that its wrapper does is to leave out results that only derivatives see.
inline bool only_hides_results(const Op& op) {
  for (const Param& result : op.results) {
    if (result.cut_to != kNone || !result.type.holds_tensors()) return false;
  }
  return needs_wrapper(op) && !needs_anchor(op) && !op.mutates() && !op.draws() &&
         has_python_name(op);
}

/// The name that the inner op of "demo::add" has, if there is one: "demo::_add".
inline std::string name_behind_wrapper(std::string name) {
  return python_name(name.insert(name.find(':') + 2, "_"));
}

/// The name of the op that has the kernels.
inline std::string inner_name(const Op& op) {
  return needs_wrapper(op) ? name_behind_wrapper(op.full_name()) : op.full_name();
}

/// The inner op returns hidden results too, and no argument. For an optional one that is given, it
/// returns an empty tensor.
inline std::string inner_results_text(const Op& op) {
  std::string text;
  for (const Param& result : op.results) {
    if (result.same_as == kNone) append_item(text, {type_text(result.type)});
  }
  return concat({"(", text, ")"});
}

OPWRIGHT_END_DETAIL
