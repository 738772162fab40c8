// PyTorch's compilers mishandle a few kinds of call. In their graphs, such a call goes to a
// stand-in, which has two more arguments and then calls the op:
// - They merge equal calls of a random op. `_fresh` is a new tensor each time.
// - AOTInductor passes an empty optional list as None. `_empty_lists` has a bit for each.
// - They write names into Python source. The stand-in's arguments have numbers for names.
// - Inductor fails on a call that leaves out all that the op can mutate. The pure stand-in
//   has no writes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/call/wrapper.hpp>

OPWRIGHT_BEGIN_DETAIL

enum class StandIn : uint8_t { none, traced, pure };

inline constexpr size_t kStandInArguments = 2;

/// The dispatcher keeps one bit for each argument, and for the anchor.
inline size_t most_arguments(const Op& op) { return needs_anchor(op) ? 63 : 64; }

inline bool is_optional_list(const Param& param) {
  return param.type.is_optional() && param.type.required().is_list();
}

/// What a call's stand-in depends on.
struct TracedCall {
  bool is_random;
  bool has_empty_list;  // For an optional one.
  bool mutates;         // It gives a tensor that the op can mutate.
};

/// Where a call goes in a compiled graph.
inline StandIn choose_stand_in(const Op& op, TracedCall call) {
  if (op.mode == Op::Mode::composite || op.as_is ||
      op.arguments.size() + kStandInArguments > most_arguments(op)) {
    return StandIn::none;
  }
  const auto is_new = [](const Param& result) { return result.same_as == kNone; };
  const auto must_be_written = [](const Param& param) {
    return param.mutated && param.type.wrappers == 0;
  };
  if (op.mutates() && !call.mutates && std::ranges::any_of(op.results, is_new) &&
      std::ranges::none_of(op.arguments, must_be_written)) {
    return StandIn::pure;
  }
  const auto is_keyword = [](const Param& param) { return is_python_keyword(param.name); };
  const bool is_needed =
      call.is_random || call.has_empty_list || std::ranges::any_of(op.arguments, is_keyword);
  return is_needed ? StandIn::traced : StandIn::none;
}

/// Whether any call of the op can go there.
inline bool has_stand_in(const Op& op, bool is_random, StandIn stand_in) {
  const bool has_empty_list = std::ranges::any_of(op.arguments, is_optional_list);
  return choose_stand_in(op, {is_random, has_empty_list, stand_in != StandIn::pure}) == stand_in;
}

inline std::string stand_in_name(const std::string& full_name, StandIn stand_in) {
  std::string name = name_behind_wrapper(full_name);
  return name.insert(std::min(name.find('.'), name.size()),
                     stand_in == StandIn::pure ? "_pure" : "_traced");
}

OPWRIGHT_END_DETAIL
