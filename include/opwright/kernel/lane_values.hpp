// One value for each lane of a CPU's vectors. A vector holds the same field of adjacent lanes, so
// each field of a small struct has an array of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

template <size_t Place>
struct AnyNumber {
  template <class T>
    requires std::is_arithmetic_v<T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

/// Inner braces keep an array from counting as several fields.
template <class Value, size_t... Each>
constexpr bool has_numbers(std::index_sequence<Each...> /*places*/) {
  if constexpr (requires { Value{AnyNumber<Each>()..., {}}; }) return false;
  return requires {
    Value{AnyNumber<Each>()...};
    Value{{AnyNumber<Each>()}...};
  };
}

template <class Value, size_t Count>
concept StructOf = std::is_aggregate_v<Value> && std::is_standard_layout_v<Value> &&
                   has_numbers<Value>(std::make_index_sequence<Count>());

template <class Value>
concept SmallStruct = StructOf<Value, 2> || StructOf<Value, 3> || StructOf<Value, 4>;

template <SmallStruct Value, class Use>
OPWRIGHT_DETAIL_FLAT auto with_fields(Value value, const Use& use) {
  if constexpr (StructOf<Value, 2>) {
    auto [a, b] = value;
    return use(a, b);
  } else if constexpr (StructOf<Value, 3>) {
    auto [a, b, c] = value;
    return use(a, b, c);
  } else {
    auto [a, b, c, d] = value;
    return use(a, b, c, d);
  }
}

/// `Place` tells the arrays of a struct apart.
template <class Value, int64_t Width, size_t Place = 0>
class LaneArray {
 public:
  OPWRIGHT_DETAIL_FLAT Value operator[](int64_t lane) const { return values_[lane]; }
  OPWRIGHT_DETAIL_FLAT void set(int64_t lane, Value value) { values_[lane] = value; }

 private:
  Value values_[Width];  // NOLINT(modernize-avoid-c-arrays): <array> would add calls to inline.
};

template <class Value, int64_t Width, class Places, class... Fields>
class LaneFields;

template <class Value, int64_t Width, size_t... Each, class... Fields>
class LaneFields<Value, Width, std::index_sequence<Each...>, Fields...>
    : LaneArray<Fields, Width, Each>... {
 public:
  OPWRIGHT_DETAIL_FLAT Value operator[](int64_t lane) const {
    return {LaneArray<Fields, Width, Each>::operator[](lane)...};
  }

  OPWRIGHT_DETAIL_FLAT void set(int64_t lane, Value value) {
    with_fields(value,
                [&](Fields... field) { (LaneArray<Fields, Width, Each>::set(lane, field), ...); });
  }
};

template <class Value, int64_t Width>
auto lanes_for() {
  if constexpr (SmallStruct<Value>) {
    return with_fields(Value(), []<class... Fields>(Fields... /*fields*/) {
      // An array of one has passed for a number.
      return std::conditional_t<
          (std::is_arithmetic_v<Fields> && ...),
          LaneFields<Value, Width, std::index_sequence_for<Fields...>, Fields...>,
          LaneArray<Value, Width>>();
    });
  } else {
    return LaneArray<Value, Width>();
  }
}

template <class Value, int64_t Width>
using LaneValues = decltype(lanes_for<Value, Width>());

OPWRIGHT_END_DETAIL
