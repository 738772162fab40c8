// Values of several types. std::tuple is not usable in device code, and slow to compile.
#pragma once

#include <cstddef>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

template <size_t Place, class T>
struct Item {
  T value;
};

template <class Places, class... Ts>
struct Items;

template <size_t... Places, class... Ts>
struct Items<std::index_sequence<Places...>, Ts...> : Item<Places, Ts>... {};

template <class... Ts>
using Tuple = Items<std::index_sequence_for<Ts...>, Ts...>;

template <class... Ts>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Tuple<Ts...> tupled(Ts... values) {
  return {{values}...};
}

template <size_t Place, class T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD const T& item(const Item<Place, T>& tuple) {
  return tuple.value;
}

OPWRIGHT_END_DETAIL
