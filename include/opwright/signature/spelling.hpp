// Writes values as text.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Call it with its namespace, or a std::string argument finds std::quoted.
inline std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  result += '"';
  return result;
}

/// As Python's `repr` writes it.
inline std::string python_real_text(double value) {
  const double size = value < 0 ? -value : value;
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::string text =
      real_text(value, fixed ? std::chars_format::fixed : std::chars_format::scientific);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

/// Writes `value` as text that a DefaultReader reads back exactly.
template <class T>
std::string spell(const T& value) {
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
    if (OPWRIGHT_DETAIL_MATH(isnan)(value)) return "__builtin_nanf(\"\")";
    if (OPWRIGHT_DETAIL_MATH(isinf)(value))
      return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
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

}  // namespace detail
OPWRIGHT_END_NAMESPACE
