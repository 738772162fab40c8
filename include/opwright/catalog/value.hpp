// The value of a default or an attribute, in a form that belongs to no host.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/signature/default_reader.hpp>
#include <opwright/signature/spelling.hpp>

OPWRIGHT_BEGIN_DETAIL

struct Value {
  enum class Kind : uint8_t { none, boolean, integer, real, string, constant, list };
  Kind kind = Kind::none;
  int64_t integer = 0;  // Also a boolean.
  double real = 0;
  std::string text{};  // A string, or the schema's name of a constant.
  std::vector<Value> items{};
};

/// The value that a parameter of type `width` gets from a literal.
inline double value_of(const RealLiteral& literal, opwright_dtype width) {
  // Moving the point into the exponent keeps the locale out of strtod.
  std::string text = literal.hexadecimal ? "0x0" : "0";
  int64_t exponent = literal.exponent;
  bool in_fraction = false;
  for (const char c : literal.mantissa) {
    in_fraction = in_fraction || c == '.';
    if (c == '.' || c == '\'') continue;
    text += c;
    if (in_fraction) exponent -= literal.hexadecimal ? 4 : 1;
  }
  append(text, {literal.hexadecimal ? "p" : "e", exponent});

  const double written = std::strtod(text.c_str(), nullptr);
  const double exact = literal.is_float ? std::strtof(text.c_str(), nullptr) : written;
  if (width != OPWRIGHT_FLOAT32) return exact;
  // `float eps = 1e-5f` may show as 1e-05, because the kernel receives the same float.
  const auto received = static_cast<float>(exact);
  return static_cast<float>(written) == received && !OPWRIGHT_DETAIL_MATH(isinf)(received)
             ? written
             : received;
}

/// Fills a Value from a DefaultReader.
class StoreValue {
 public:
  explicit StoreValue(Value& value) : value_(&value) {}

  void none() { become(Value::Kind::none); }
  void boolean(bool value) { become(Value::Kind::boolean).integer = value ? 1 : 0; }
  void integer(int64_t value) { become(Value::Kind::integer).integer = value; }
  void real(double value) { become(Value::Kind::real).real = value; }
  bool real(const RealLiteral& literal, bool negative, opwright_dtype width) {
    const double size = value_of(literal, width);
    real(negative ? -size : size);
    return !OPWRIGHT_DETAIL_MATH(isinf)(size);
  }
  void constant(std::string_view name) { become(Value::Kind::constant).text = name; }
  void begin_string() { become(Value::Kind::string); }
  void character(char c) { value_->text += c; }
  void begin_list() { become(Value::Kind::list); }
  StoreValue item() { return StoreValue(value_->items.emplace_back()); }

 private:
  Value& become(Value::Kind kind) {
    value_->kind = kind;
    return *value_;
  }

  Value* value_;
};

inline std::optional<Value> read_default(std::string_view text, TypeCode type) {
  std::optional<Value> value(std::in_place);
  if (!DefaultReader<StoreValue>::read(text, type, StoreValue(*value))) value.reset();
  return value;
}

/// As a schema writes it.
inline std::string value_text(const Value& value, TypeCode type) {
  switch (value.kind) {
    case Value::Kind::none: return "None";
    case Value::Kind::boolean: return value.integer != 0 ? "True" : "False";
    case Value::Kind::integer: return concat({value.integer});
    case Value::Kind::real: return python_real_text(value.real);
    case Value::Kind::string: return detail::quoted(value.text);
    case Value::Kind::constant:
      return type.kind == OPWRIGHT_KIND_DEVICE ? detail::quoted(value.text) : value.text;
    case Value::Kind::list: break;
  }
  std::string items;
  for (const Value& item : value.items) append_item(items, {value_text(item, type)});
  return concat({"[", items, "]"});
}

/// As `read_default` reads it back.
inline std::string literal_text(const Value& value) {
  switch (value.kind) {
    case Value::Kind::none: return spell(std::nullopt);
    case Value::Kind::boolean: return spell(value.integer != 0);
    case Value::Kind::integer: return spell(value.integer);
    case Value::Kind::real: return spell(value.real);
    case Value::Kind::string:
    case Value::Kind::constant: return spell(value.text);
    case Value::Kind::list: break;
  }
  std::string items;
  for (const Value& item : value.items) append_item(items, {literal_text(item)});
  return concat({"[", items, "]"});
}

OPWRIGHT_END_DETAIL
