// A default that is read fits its type and agrees with the C library, and values survive `arg`.
// The first two bytes choose the type, and the rest is the text.
#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include <opwright/catalog/value.hpp>
#include <opwright/signature/arg.hpp>

#include "target.hpp"

namespace {

using namespace opwright::detail;
using Kind = Value::Kind;

TypeCode take_type(std::string_view& input) {
  constexpr std::array<TypeCode, 12> kPlain{Type<int64_t>::code,
                                            Type<int8_t>::code,
                                            Type<uint32_t>::code,
                                            Type<double>::code,
                                            Type<float>::code,
                                            Type<bool>::code,
                                            Type<std::string>::code,
                                            TypeCode{OPWRIGHT_KIND_SCALAR},
                                            TypeCode{OPWRIGHT_KIND_DTYPE},
                                            TypeCode{OPWRIGHT_KIND_DEVICE},
                                            TypeCode{OPWRIGHT_KIND_MEMORY_FORMAT},
                                            TypeCode{OPWRIGHT_KIND_TENSOR}};
  TypeCode type = kPlain[take_choice(input, kPlain.size())];
  const size_t layers = take_choice(input, 16);
  if ((layers & 1U) != 0) type = type.wrapped(OPWRIGHT_OPTIONAL);
  if ((layers & 2U) != 0) type = type.wrapped(OPWRIGHT_LIST);
  if ((layers & 4U) != 0) type = type.wrapped(OPWRIGHT_LIST);
  if ((layers & 8U) != 0 && !type.is_optional()) type = type.wrapped(OPWRIGHT_OPTIONAL);
  return type;
}

bool fits(const Value& value, TypeCode type) {
  if (value.kind == Kind::none) return type.is_optional();
  type = type.required();
  if (value.kind == Kind::list) {
    return type.is_list() &&
           std::all_of(value.items.begin(), value.items.end(),
                       [&](const Value& item) { return fits(item, type.unwrapped()); });
  }
  if (type.is_list()) return false;
  switch (type.kind) {
    case OPWRIGHT_KIND_INTEGER:
      return value.kind == Kind::integer && value.integer >= smallest(type.width) &&
             value.integer <= largest(type.width);
    case OPWRIGHT_KIND_REAL: return value.kind == Kind::real;
    case OPWRIGHT_KIND_BOOLEAN: return value.kind == Kind::boolean;
    case OPWRIGHT_KIND_STRING: return value.kind == Kind::string;
    case OPWRIGHT_KIND_SCALAR: return value.kind != Kind::string && value.kind != Kind::constant;
    case OPWRIGHT_KIND_DEVICE: return value.kind == Kind::string || value.kind == Kind::constant;
    case OPWRIGHT_KIND_TENSOR: return false;
    default: return value.kind == Kind::constant || value.kind == Kind::integer;
  }
}

/// Compares a text that is one number, and nothing else, with what the C library reads.
void compare_with_c(std::string_view text, const Value& value, TypeCode type) {
  const Token token = Lexer(text).peek();
  if (token.kind != Token::Kind::number || token.text() != text) return;
  std::string digits(text);
  std::erase(digits, '\'');
  if (read_integer(text, /*negative=*/false)) {
    const bool binary = has_prefix(text, 'b');
    const int base = binary ? 2 : has_prefix(text, 'x') ? 16 : text[0] == '0' ? 8 : 10;
    const auto whole =
        std::strtoll(digits.c_str() + (base == 2 || base == 16 ? 2 : 0), nullptr, base);
    require(value.kind == Kind::real ? value.real == static_cast<double>(whole)
                                     : value.integer == whole,
            "an integer is what strtoll reads");
    return;
  }
  const bool is_float = text.back() == 'f' || text.back() == 'F';
  const double real =
      is_float ? std::strtof(digits.c_str(), nullptr) : std::strtod(digits.c_str(), nullptr);
  require(type.width == OPWRIGHT_FLOAT32
              ? static_cast<float>(value.real) == static_cast<float>(real)
              : value.real == real,
          "a real is what strtod reads");
}

template <class T>
void check_round_trip(std::string_view bytes) {
  T number{};
  if (bytes.size() < sizeof(T)) return;
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(T));
  const auto value = read_default(spell(number), Type<T>::code);
  require(value.has_value(), "a spelled number is read");
  if constexpr (std::is_integral_v<T>) {
    require(value->integer == number, "a spelled integer is read exactly");
  } else {
    require(std::isnan(number) ? std::isnan(value->real)
                               : narrow<T>(value->real) == number &&
                                     std::signbit(value->real) == std::signbit(number),
            "a spelled real is read exactly");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view text = as_text(data, size);
  const TypeCode type = take_type(text);
  if (const auto value = read_default(text, type)) {
    require(is_readable_default(text, type), "what a host reads, the compile-time check accepts");
    require(fits(*value, type), "the value has the type");
    require(!value_text(*value, type).empty(), "the value has a spelling");
    compare_with_c(text, *value, type);
  }
  const auto string = read_default(spell(text), Type<std::string>::code);
  require(string && string->text == text, "a spelled string is read exactly");
  check_round_trip<int64_t>(text);
  check_round_trip<float>(text);
  check_round_trip<double>(text);
  return 0;
}
