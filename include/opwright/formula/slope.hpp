// The derivative that a formula carries beside each value.
#pragma once

#include <opwright/base/bits.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A derivative, or none. None is not zero: times an infinity, it is still none. So d/dy of
/// `sqrt(x) + y` is 1 at x = 0, and a branch that is not taken adds no NaN.
///
/// Once a formula is inlined, the compiler mostly knows which slopes exist and computes no others.
template <class Acc>
struct Slope {
  /// For a tangent. A host passes zeros where there is none.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Slope unless_zero(Acc rate) {
    return {rate, rate != 0};
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope operator*(Acc factor) const {
    return {select(exists != 0, value * factor, Slope().value), exists};
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope operator*(Slope factor) const {
    return Slope{value, exists & factor.exists} * factor.value;
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope operator+(Slope other) const {
    return {value + other.value, exists | other.exists};
  }

  template <class Other>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope<Other> as() const {
    return {static_cast<Other>(value), static_cast<BitsOf<Other>>(exists)};
  }

  Acc value = -Acc(0);     // To add this zero changes nothing, so the compiler drops the addition.
  BitsOf<Acc> exists = 0;  // As wide as a lane: GCC does not vectorise all logic on bools.
};

template <class Acc>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope<Acc> either(bool first, Slope<Acc> a, Slope<Acc> b) {
  return {select(first, a.value, b.value), select(first, a.exists, b.exists)};
}

OPWRIGHT_END_DETAIL
