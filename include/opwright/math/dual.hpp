// The number that an elementwise formula computes with: a value, and its slope along one direction.
#pragma once

#include <type_traits>

#include <opwright/math/functions.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A derivative, or none. None is not zero: times an infinity, it is still none. So d/dy of
/// `sqrt(x) + y` is 1 at x = 0, and a branch that is not taken adds no NaN.
///
/// Once a formula is inlined, the compiler mostly knows which slopes exist and computes no others.
template <class Acc>
struct Slope {
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope operator*(Acc factor) const {
    return {select(exists != 0, value * factor, Slope().value), exists};
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope operator+(Slope other) const {
    return {value + other.value, exists | other.exists};
  }

  Acc value = -Acc(0);     // To add this zero changes nothing, so the compiler drops the addition.
  BitsOf<Acc> exists = 0;  // As wide as a lane: GCC does not vectorise all logic on bools.
};

template <class Acc>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope<Acc> either(bool first, Slope<Acc> a, Slope<Acc> b) {
  return {select(first, a.value, b.value), select(first, a.exists, b.exists)};
}

/// Any other number converts to it, so a formula computes in `Acc` whatever its literals are.
template <class Acc>
struct Dual {
  Dual() = default;
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual(Acc number, Slope<Acc> rate)
      : slope(rate), value(number) {}

  template <Number Constant>
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual(Constant number) : value(static_cast<Acc>(number)) {
    static_assert(std::is_floating_point_v<Acc> || std::is_integral_v<Constant>,
                  "opwright: with an integer dtype, a formula would cut this real number to an "
                  "integer. List only floating-point types in .dtypes<>()");
  }

  template <Number Plain>
  OPWRIGHT_HD explicit operator Plain() const {
    static_assert(!Number<Plain>,
                  "opwright: a tensor in a formula is no plain number, which would lose its "
                  "derivative. Keep it in `auto` variables, and use the functions in opwright::");
    return {};
  }

#define OPWRIGHT_DETAIL_FRIEND OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD friend
  OPWRIGHT_DETAIL_FRIEND Dual operator+(Dual a) { return a; }
  OPWRIGHT_DETAIL_FRIEND Dual operator-(Dual a) { return {-a.value, a.slope * Acc(-1)}; }

  OPWRIGHT_DETAIL_FRIEND Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.slope + b.slope};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.slope + b.slope * Acc(-1)};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + b.slope * a.value};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator/(Dual a, Dual b) {
    static_assert(std::is_floating_point_v<Acc>,
                  "opwright: a formula cannot divide integers, which fails for a divisor of 0. "
                  "List only floating-point types in .dtypes<>()");
    const Acc quotient = a.value / b.value;
    return {quotient, (a.slope + b.slope * -quotient) * (1 / b.value)};
  }

  OPWRIGHT_DETAIL_FRIEND Dual& operator+=(Dual& a, Dual b) { return a = a + b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator-=(Dual& a, Dual b) { return a = a - b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator*=(Dual& a, Dual b) { return a = a * b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator/=(Dual& a, Dual b) { return a = a / b; }

  OPWRIGHT_DETAIL_FRIEND bool operator==(Dual a, Dual b) { return a.value == b.value; }
  OPWRIGHT_DETAIL_FRIEND bool operator<(Dual a, Dual b) { return a.value < b.value; }
  OPWRIGHT_DETAIL_FRIEND bool operator<=(Dual a, Dual b) { return a.value <= b.value; }
  OPWRIGHT_DETAIL_FRIEND bool operator>(Dual a, Dual b) { return a.value > b.value; }
  OPWRIGHT_DETAIL_FRIEND bool operator>=(Dual a, Dual b) { return a.value >= b.value; }
#undef OPWRIGHT_DETAIL_FRIEND

  // In this order no two floats are adjacent. Clang would pass those as a small vector, and then
  // not vectorise the loop.
  Slope<Acc> slope;
  Acc value = 0;
};

template <class T>
inline constexpr bool kIsDual = false;
template <class Acc>
inline constexpr bool kIsDual<Dual<Acc>> = true;

/// The Dual among two operands.
template <class Left, class Right>
  requires(kIsDual<Left> || kIsDual<Right>)
using DualOf = std::conditional_t<kIsDual<Left>, Left, Right>;

OPWRIGHT_END_DETAIL
