// The functions of functions.hpp inside an elementwise formula, each with its derivative.
#pragma once

#include <opwright/math/dual.hpp>

// `derivative` is written in the argument `x` and the result `y`.
#define OPWRIGHT_DETAIL_DERIVATIVE(function, derivative)                                      \
  template <class Acc>                                                                        \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc> function(detail::Dual<Acc> argument) { \
    const Acc x = argument.value;                                                             \
    const Acc y = detail::Dual<Acc>(opwright::function(x)).value;                             \
    return {y, argument.slope * (derivative)};                                                \
  }

OPWRIGHT_BEGIN_NAMESPACE

// clang-format off
OPWRIGHT_DETAIL_DERIVATIVE(exp, y)
OPWRIGHT_DETAIL_DERIVATIVE(exp2, y * Acc(0.6931471805599453))
OPWRIGHT_DETAIL_DERIVATIVE(expm1, opwright::exp(x))
OPWRIGHT_DETAIL_DERIVATIVE(log, 1 / x)
OPWRIGHT_DETAIL_DERIVATIVE(log1p, 1 / (1 + x))
OPWRIGHT_DETAIL_DERIVATIVE(sqrt, Acc(0.5) / y)
OPWRIGHT_DETAIL_DERIVATIVE(rsqrt, Acc(-0.5) * y * y * y)
OPWRIGHT_DETAIL_DERIVATIVE(tanh, 1 - y * y)
OPWRIGHT_DETAIL_DERIVATIVE(sigmoid, y * (1 - y))
OPWRIGHT_DETAIL_DERIVATIVE(erf, Acc(1.1283791670955126) * opwright::exp(-x * x))
OPWRIGHT_DETAIL_DERIVATIVE(sin, opwright::cos(x))
OPWRIGHT_DETAIL_DERIVATIVE(cos, -opwright::sin(x))
OPWRIGHT_DETAIL_DERIVATIVE(abs, where(x > 0, Acc(1), where(x < y, Acc(-1), Acc(0))))
// clang-format on

/// `condition ? x : y`, with the derivative of the one that is taken.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual where(bool condition, Left x, Right y) {
  const Dual a = x;
  const Dual b = y;
  return {where(condition, a.value, b.value), detail::either(condition, a.slope, b.slope)};
}

/// The larger of two numbers. Where they are equal, each has half of the derivative.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual max(Left x, Right y) {
  const Dual a = x;
  const Dual b = y;
  const auto tie = (a.slope + b.slope) * static_cast<decltype(a.value)>(0.5);
  return {max(a.value, b.value), detail::either(a == b, tie, where(a < b, b, a).slope)};
}

/// The smaller of two numbers, likewise.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual min(Left x, Right y) {
  return {min(Dual(x).value, Dual(y).value), (-max(-Dual(x), -Dual(y))).slope};
}

/// `x` to the power of `y`. Where a factor of a derivative is 0 and the other infinite, it is 0.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual pow(Left x, Right y) {
  const auto [base_slope, base] = Dual(x);
  const auto [exponent_slope, exponent] = Dual(y);
  const auto power = Dual(pow(base, exponent)).value;
  const auto by_base = where(exponent == 0, 0, exponent * pow(base, exponent - 1));
  const auto by_exponent = where(power == 0, 0, power * log(where(base == 0, 1, base)));
  return {power, base_slope * by_base + exponent_slope * by_exponent};
}

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_DERIVATIVE
