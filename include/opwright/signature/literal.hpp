// Recognises single C++ literals. Whatever is in doubt is refused.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include <opwright/abi.h>
#include <opwright/signature/lexer.hpp>
#include <opwright/signature/parameter_list.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The value of a digit, or 16 or more for any other character.
constexpr unsigned digit_value(char c) {
  if (is_digit(c)) return static_cast<unsigned>(c - '0');
  return is_letter(c) && c != '_' ? static_cast<unsigned>(lower(c) - 'a') + 10 : 99;
}

constexpr bool has_prefix(std::string_view number, char letter) {
  return number.size() > 2 && number[0] == '0' && lower(number[1]) == letter;
}

/// The value of an integer literal, with its sign.
constexpr std::optional<int64_t> read_integer(std::string_view text, bool negative) {
  unsigned base = text.size() > 1 && text[0] == '0' ? 8 : 10;
  if (has_prefix(text, 'x') || has_prefix(text, 'b')) {
    base = has_prefix(text, 'x') ? 16 : 2;
    text.remove_prefix(2);
  }
  uint64_t magnitude = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '\'') continue;
    const unsigned digit = digit_value(text[0]);
    if (digit >= base) break;
    if (magnitude > (std::numeric_limits<uint64_t>::max() - digit) / base) return std::nullopt;
    magnitude = magnitude * base + digit;
  }
  bool is_unsigned = base != 10 && magnitude > std::numeric_limits<int32_t>::max();
  for (const char suffix : text) {
    if (lower(suffix) != 'u' && lower(suffix) != 'l') return std::nullopt;
    is_unsigned = is_unsigned || lower(suffix) == 'u';
  }
  // Negating an unsigned literal wraps around, at a width that depends on the platform.
  if (negative && is_unsigned) return std::nullopt;
  constexpr auto kLargest = static_cast<uint64_t>(std::numeric_limits<int64_t>::max());
  if (magnitude > kLargest + (negative ? 1 : 0)) return std::nullopt;
  return static_cast<int64_t>(negative ? 0 - magnitude : magnitude);
}

/// A floating-point literal, taken apart.
struct RealLiteral {
  std::string_view mantissa;  // Digits, separators and the point.
  int exponent = 0;
  bool hexadecimal = false;
  bool is_float = false;  // It has the suffix f.
};

/// A long double is refused, because a schema could not carry its value.
constexpr std::optional<RealLiteral> read_real(std::string_view text) {
  RealLiteral real;
  real.hexadecimal = has_prefix(text, 'x');
  if (real.hexadecimal) text.remove_prefix(2);

  size_t at = 0;
  int points = 0;
  for (; at < text.size(); ++at) {
    points += static_cast<int>(text[at] == '.');
    const bool digit = digit_value(text[at]) < (real.hexadecimal ? 16U : 10U);
    if (!digit && text[at] != '.' && text[at] != '\'') break;
  }
  real.mantissa = text.substr(0, at);

  const bool scaled = at < text.size() && lower(text[at]) == (real.hexadecimal ? 'p' : 'e');
  if (scaled) {
    ++at;
    const bool negative = at < text.size() && text[at] == '-';
    if (at < text.size() && (negative || text[at] == '+')) ++at;
    const size_t first = at;
    for (; at < text.size() && is_digit(text[at]) && at - first < 5; ++at) {
      real.exponent = real.exponent * 10 + (text[at] - '0');
    }
    if (at == first) return std::nullopt;
    if (negative) real.exponent = -real.exponent;
  }
  real.is_float = at < text.size() && lower(text[at]) == 'f';
  if (real.is_float) ++at;
  const bool complete = scaled || (points == 1 && !real.hexadecimal);
  if (!complete || points > 1 || at != text.size()) return std::nullopt;
  return real;
}

/// Passes each character of an ordinary string literal to `emit`.
template <class Emit>
constexpr bool read_string(std::string_view text, const Emit& emit) {
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return false;
  constexpr std::string_view kEscapes = "n\nt\tr\r\\\\\"\"''??";
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at] != '\\') {
      emit(text[at]);
      continue;
    }
    if (++at + 1 == text.size()) return false;
    size_t escape = 0;
    while (escape < kEscapes.size() && kEscapes[escape] != text[at]) escape += 2;
    if (escape == kEscapes.size()) return false;
    emit(kEscapes[escape + 1]);
  }
  return true;
}

/// A value of one of PyTorch's enums, by its two C++ names and its name in a schema.
struct Constant {
  opwright_kind kind;
  std::string_view enumerator;  // As in at::ScalarType::Float, and at::kFloat.
  std::string_view alias;       // As in torch::kFloat32.
  std::string_view schema_name;
};

inline constexpr std::array<Constant, 22> kConstants{{
    {OPWRIGHT_KIND_DTYPE, "Bool", "Bool", "bool"},
    {OPWRIGHT_KIND_DTYPE, "Byte", "UInt8", "uint8"},
    {OPWRIGHT_KIND_DTYPE, "Char", "Int8", "int8"},
    {OPWRIGHT_KIND_DTYPE, "Short", "Int16", "int16"},
    {OPWRIGHT_KIND_DTYPE, "Int", "Int32", "int32"},
    {OPWRIGHT_KIND_DTYPE, "Long", "Int64", "int64"},
    {OPWRIGHT_KIND_DTYPE, "Half", "Float16", "float16"},
    {OPWRIGHT_KIND_DTYPE, "BFloat16", "BFloat16", "bfloat16"},
    {OPWRIGHT_KIND_DTYPE, "Float", "Float32", "float32"},
    {OPWRIGHT_KIND_DTYPE, "Double", "Float64", "float64"},
    {OPWRIGHT_KIND_DTYPE, "ComplexFloat", "ComplexFloat", "complex64"},
    {OPWRIGHT_KIND_DTYPE, "ComplexDouble", "ComplexDouble", "complex128"},
    {OPWRIGHT_KIND_DTYPE, "Float8_e4m3fn", "Float8_e4m3fn", "float8_e4m3fn"},
    {OPWRIGHT_KIND_DTYPE, "Float8_e5m2", "Float8_e5m2", "float8_e5m2"},
    {OPWRIGHT_KIND_LAYOUT, "Strided", "Strided", "strided"},
    {OPWRIGHT_KIND_MEMORY_FORMAT, "Contiguous", "Contiguous", "contiguous_format"},
    {OPWRIGHT_KIND_MEMORY_FORMAT, "Preserve", "Preserve", "preserve_format"},
    {OPWRIGHT_KIND_MEMORY_FORMAT, "ChannelsLast", "ChannelsLast", "channels_last"},
    {OPWRIGHT_KIND_DEVICE, "CPU", "CPU", "cpu"},
    {OPWRIGHT_KIND_DEVICE, "CUDA", "CUDA", "cuda"},
    {OPWRIGHT_KIND_DEVICE, "MPS", "MPS", "mps"},
    {OPWRIGHT_KIND_DEVICE, "Meta", "Meta", "meta"},
}};

/// Looks up a name such as `at::kFloat`. Without its namespace it could be a user's variable.
constexpr const Constant* find_constant(opwright_kind kind, std::string_view space,
                                        std::string_view scope, std::string_view name) {
  if (!is_one_of(space, {"at", "c10", "torch"})) return nullptr;
  if (scope.empty() && name.starts_with('k')) {
    name.remove_prefix(1);
  } else if (!is_one_of(scope, {"ScalarType", "Layout", "MemoryFormat", "DeviceType"})) {
    return nullptr;
  }
  for (const Constant& constant : kConstants) {
    if (constant.kind == kind && (name == constant.enumerator || name == constant.alias)) {
      return &constant;
    }
  }
  return nullptr;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
