// Names and defaults that are given beside a function instead of read from its text.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include <opwright/signature/value.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Writes `value` as text that a DefaultReader reads back exactly.
template <class T>
OPWRIGHT_COLD std::string spell(const T& value) {
  if constexpr (Converted<T>) {
    return spell(Convert<T>::to(value));
  } else if constexpr (requires { Type<T>::spell(value); }) {
    return Type<T>::spell(value);
  } else if constexpr (std::same_as<T, std::nullopt_t>) {
    return "std::nullopt";
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::integral<T>) {
    return std::to_string(value);
  } else if constexpr (std::same_as<T, long double>) {
    return spell(static_cast<double>(value));
  } else if constexpr (std::floating_point<T>) {
    if (__builtin_isnan(value)) return "__builtin_nanf(\"\")";
    if (__builtin_isinf(value)) return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
    const char* suffix = std::same_as<T, float> ? "f" : "";
    return concat({real_text(value, std::chars_format::scientific), suffix});
  } else if constexpr (std::is_convertible_v<const T&, std::string_view> &&
                       !std::is_null_pointer_v<T>) {
    return detail::quoted(value);
  } else if constexpr (OptionalType<T>) {
    return value.has_value() ? spell(*value) : spell(std::nullopt);
  } else if constexpr (requires { value.begin() != value.end(); }) {
    std::string items;
    for (const typename T::value_type& item : value) append_item(items, {spell(item)});
    return concat({"[", items, "]"});
  } else {
    static_assert(kNever<T>,
                  "opwright: this value cannot be a default. For none, write std::nullopt; for a "
                  "type of your own, specialise opwright::Convert");
    return {};
  }
}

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
