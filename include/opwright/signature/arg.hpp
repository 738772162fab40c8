// Names and defaults that are given beside a function instead of read from its text.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include <opwright/signature/spelling.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

struct ArgWithDefault {
  std::string_view name;
  std::string default_text;
};

}  // namespace detail

// NOLINTBEGIN(readability-identifier-naming, misc-unconventional-assign-operator)

/// Names an argument in `m.def`, and with `= value` gives its default.
///
/// With one `arg` per argument they apply in order and may rename. With fewer, each applies to the
/// argument of its name.
struct arg {
  constexpr explicit arg(std::string_view argument_name) : name(argument_name) {}

  /// Gives the argument a default.
  template <class T>
  detail::ArgWithDefault operator=(const T& value) const {
    return {name, detail::spell(value)};
  }

  /// Gives a list argument a default, as in `arg("stride") = {1, 1}`.
  template <class T>
  detail::ArgWithDefault operator=(std::initializer_list<T> items) const {
    return {name, detail::spell(items)};
  }

  // `= {}` would pick the copy assignment and set no default.
  arg& operator=(const arg&) = delete;
  arg(const arg&) = default;
  ~arg() = default;

  std::string_view name;
};

/// Makes the `arg` that follows it in `m.def`, and all later arguments, keyword-only.
struct kw_only {};

// NOLINTEND(readability-identifier-naming, misc-unconventional-assign-operator)

OPWRIGHT_END_NAMESPACE
