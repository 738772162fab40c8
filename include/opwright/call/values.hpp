// Builds the values that a portable kernel takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/abi.h>
#include <opwright/catalog/value.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Also for a boolean.
inline opwright_value integer_value(int64_t integer) {
  opwright_value value{};
  value.present = 1;
  value.integer = integer;
  return value;
}

inline opwright_value real_value(double real) {
  opwright_value value{};
  value.present = 1;
  value.real = real;
  return value;
}

/// Borrows `text`.
inline opwright_value string_value(std::string_view text) {
  opwright_value value{};
  value.present = 1;
  value.characters = text.data();
  value.count = static_cast<int64_t>(text.size());
  return value;
}

/// Owns the items of the lists that it builds.
class ValueStore {
 public:
  /// `item_at(i)` gives an opwright_value, and may build lists of its own.
  template <class ItemAt>
  opwright_value list(size_t count, const ItemAt& item_at) {
    std::vector<opwright_value> items;
    items.reserve(count);
    for (size_t i = 0; i < count; ++i) items.push_back(item_at(i));
    opwright_value value{};
    value.present = 1;
    value.items = lists_.emplace_back(std::move(items)).data();
    value.count = static_cast<int64_t>(count);
    return value;
  }

  /// Borrows the strings of `value`.
  opwright_value from(const Value& value) {
    switch (value.kind) {
      case Value::Kind::none: return {};
      case Value::Kind::boolean:
      case Value::Kind::integer: return integer_value(value.integer);
      case Value::Kind::real: return real_value(value.real);
      case Value::Kind::string:
      case Value::Kind::constant: return string_value(value.text);
      case Value::Kind::list: break;
    }
    return list(value.items.size(), [&](size_t i) { return from(value.items[i]); });
  }

 private:
  std::vector<std::vector<opwright_value>> lists_;
};

/// The reverse of `ValueStore::from`.
inline Value owned(const opwright_value& given, TypeCode type) {
  if (given.present == 0) return {};
  type = type.required();
  if (type.is_list()) {
    Value list{.kind = Value::Kind::list};
    for (int64_t i = 0; i < given.count; ++i)
      list.items.push_back(owned(given.items[i], type.unwrapped()));
    return list;
  }
  switch (type.kind) {
    case OPWRIGHT_KIND_BOOLEAN: return {.kind = Value::Kind::boolean, .integer = given.integer};
    case OPWRIGHT_KIND_REAL: return {.kind = Value::Kind::real, .real = given.real};
    case OPWRIGHT_KIND_STRING:
    case OPWRIGHT_KIND_DTYPE:
      return {.kind = Value::Kind::string,
              .text = {given.characters, static_cast<size_t>(given.count)}};
    default: return {.kind = Value::Kind::integer, .integer = given.integer};
  }
}

OPWRIGHT_END_DETAIL
