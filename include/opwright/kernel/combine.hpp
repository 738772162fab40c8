// The ways in which reductions combine values, and the types that follow from them.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <opwright/math/functions.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// What `row.argmax` and `row.argmin` find.
template <class T>
struct OPWRIGHT_VISIBLE Indexed {
  T value;        ///< The largest or smallest.
  int64_t index;  ///< Where it first occurs.
};

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

/// What a function of these indices gives.
template <class Function, class... Index>
using TermOf = std::remove_cvref_t<std::invoke_result_t<const Function&, Index...>>;

/// What `combine` makes of `start` and a term.
template <class Start, class Term, class Combine>
using Combined = std::remove_cvref_t<std::invoke_result_t<const Combine&, Start, Term>>;

template <class Value, class Start>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Value first_value(Start start) {
  static_assert(std::is_trivially_copyable_v<Value> && std::is_default_constructible_v<Value>,
                "opwright: a reduction combines numbers, or plain structs of them");
  return static_cast<Value>(start);
}

/// A way to combine that knows a value which changes nothing.
template <class Combine, class Value>
concept HasNeutral = requires { Combine::template kNeutral<Value>; };

struct Plus {
  template <class T>
  static constexpr T kNeutral{};

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const { return a + b; }
};

struct Larger {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();

  static OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD bool prefers(auto a, auto b) { return a > b; }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const {
    return opwright::max(a, b);
  }
};

struct Smaller {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral = Limits::has_infinity ? Limits::infinity() : Limits::max();

  static OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD bool prefers(auto a, auto b) { return a < b; }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const {
    return opwright::min(a, b);
  }
};

/// Keeps what `Order` prefers, and of equal ones the first. As in PyTorch, a NaN beats any number.
template <class Order>
struct FirstBest {
  template <class T>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Indexed<T> operator()(Indexed<T> a, Indexed<T> b) const {
    const bool wins_a_tie = !beats(a.value, b.value) & (b.index < a.index);
    const bool takes_b = beats(b.value, a.value) | wins_a_tie;
    return {select(takes_b, b.value, a.value), select(takes_b, b.index, a.index)};
  }

  /// With no `||` or `&&`, which would be branches.
  template <class T>
  static OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD bool beats(T a, T b) {
    const bool is_only_nan = (a != a) & (b == b);  // NOLINT(misc-redundant-expression)
    return Order::prefers(a, b) | is_only_nan;
  }
};

OPWRIGHT_END_DETAIL
