// Builds the values that a portable kernel takes, and checks the counts that it gives back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/base/abi.h>
#include <opwright/base/sequence.hpp>
#include <opwright/registry/op.hpp>
#include <opwright/signature/value.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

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
  OPWRIGHT_GLUE opwright_value list(size_t count, const ItemAt& item_at) {
    Sequence<opwright_value> items;
    items.reserve(count);
    for (size_t i = 0; i < count; ++i) items.push_back(item_at(i));
    opwright_value value{};
    value.present = 1;
    value.items = lists_.push_back(std::move(items)).data();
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
  Sequence<Sequence<opwright_value>> lists_;
};

OPWRIGHT_COLD inline std::string wrong_count_text(const Op& op, const Param& result, int64_t count,
                                                  int64_t allocated) {
  return concat({"the kernel set ", op.results[result.cut_to].name, " to ", count, ", but ",
                 result.name, " has ", allocated, " rows"});
}

/// The rows that a trimmed `result` keeps: the kernel's `count`, if it is within those `allocated`.
inline int64_t checked_rows(const Op& op, const Param& result, int64_t count, int64_t allocated) {
  if (count < 0 || count > allocated) fail({wrong_count_text(op, result, count, allocated)});
  return count;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
