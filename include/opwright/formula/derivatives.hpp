// The functions of math/functions.hpp inside a formula, each with its derivative.
#pragma once

#include <opwright/formula/dual.hpp>

// `derivative` is written in the argument `x` and the result `y`.
#define OPWRIGHT_DETAIL_DERIVATIVE(function, derivative)                                           \
  template <class Acc, detail::Family Kind>                                                        \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> function(detail::Dual<Acc, Kind> a) { \
    [[maybe_unused]] const Acc x = a.value;                                                        \
    const Acc y = a.costly([](Acc value) { return opwright::function(value); });                   \
    return {y, a.slope * (derivative), a.trail};                                                   \
  }

// For a function that is flat between its steps.
#define OPWRIGHT_DETAIL_STEPS(function)                                                            \
  template <class Acc, detail::Family Kind>                                                        \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> function(detail::Dual<Acc, Kind> a) { \
    return {opwright::function(a.value), {}, a.trail};                                             \
  }

OPWRIGHT_BEGIN_NAMESPACE

// clang-format off
OPWRIGHT_DETAIL_DERIVATIVE(exp, y)
OPWRIGHT_DETAIL_DERIVATIVE(exp2, y * Acc(0.6931471805599453))
OPWRIGHT_DETAIL_DERIVATIVE(expm1, opwright::exp(x))
OPWRIGHT_DETAIL_DERIVATIVE(log, 1 / x)
OPWRIGHT_DETAIL_DERIVATIVE(log2, Acc(1.4426950408889634) / x)
OPWRIGHT_DETAIL_DERIVATIVE(log1p, 1 / (1 + x))
OPWRIGHT_DETAIL_DERIVATIVE(sqrt, Acc(0.5) / y)
OPWRIGHT_DETAIL_DERIVATIVE(rsqrt, Acc(-0.5) * y * y * y)
OPWRIGHT_DETAIL_DERIVATIVE(tanh, 1 - y * y)
OPWRIGHT_DETAIL_DERIVATIVE(sigmoid, y * (1 - y))
OPWRIGHT_DETAIL_DERIVATIVE(erf, Acc(1.1283791670955126) * opwright::exp(-x * x))
OPWRIGHT_DETAIL_DERIVATIVE(erfc, Acc(-1.1283791670955126) * opwright::exp(-x * x))
OPWRIGHT_DETAIL_DERIVATIVE(sin, opwright::cos(x))
OPWRIGHT_DETAIL_DERIVATIVE(cos, -opwright::sin(x))
OPWRIGHT_DETAIL_DERIVATIVE(tan, 1 + y * y)
OPWRIGHT_DETAIL_DERIVATIVE(atan, 1 / (1 + x * x))
OPWRIGHT_DETAIL_STEPS(floor)
OPWRIGHT_DETAIL_STEPS(ceil)
OPWRIGHT_DETAIL_STEPS(round)
OPWRIGHT_DETAIL_STEPS(trunc)
OPWRIGHT_DETAIL_STEPS(sign)
// clang-format on

/// `x`, which no derivative passes through.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> detach(detail::Dual<Acc, Kind> x) {
  return {x.value, {}, x.trail};
}

/// The absolute value. Its derivative at 0 is 0.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> abs(detail::Dual<Acc, Kind> x) {
  const Acc size = abs(x.value);
  return {size, x.slope * where(x.value > 0, Acc(1), where(x.value < size, Acc(-1), Acc(0))),
          x.trail};
}

/// `condition ? x : y`, with the derivative of the one that is taken.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual where(bool condition, Left x, Right y) {
  const Dual a = x;
  const Dual b = y;
  return {where(condition, a.value, b.value), detail::either(condition, a.slope, b.slope),
          a.trail | b.trail};
}

/// The same for a mask, or a comparison in a rowwise formula. Unlike `?:`, it may stand before a
/// reduction.
template <class Left, class Right>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD auto where(const detail::Truth& condition, Left x, Right y) {
  if constexpr (detail::FormulaNumber<Left> || detail::FormulaNumber<Right>) {
    auto taken = where(condition.holds(), x, y);
    taken.trail = taken.trail | condition.trail;
    return taken;
  } else {
    return where(condition, detail::Dual<detail::RealOf<Left, Right>, detail::Family::fixed>(x), y);
  }
}

/// The larger of two numbers. Where they are equal, each has half of the derivative.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual max(Left x, Right y) {
  const Dual a = x;
  const Dual b = y;
  const auto tie = (a.slope + b.slope) * static_cast<typename Dual::Value>(0.5);
  const auto larger = detail::either(a.value < b.value, b.slope, a.slope);
  return {max(a.value, b.value), detail::either(a.value == b.value, tie, larger),
          a.trail | b.trail};
}

/// The smaller of two numbers. Where they are equal, each has half of the derivative.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual min(Left x, Right y) {
  const Dual mirrored = -max(-Dual(x), -Dual(y));
  return {min(Dual(x).value, Dual(y).value), mirrored.slope, mirrored.trail};
}

/// `min(max(x, low), high)`. As in PyTorch, the derivative is 0 on a bound that is a plain number.
template <class T, class Low, class High, class Dual = detail::DualOf<T, Low, High>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual clamp(T x, Low low, High high) {
  Dual clamped = min(max(Dual(x), low), high);
  if constexpr (!detail::FormulaNumber<Low> && !detail::FormulaNumber<High>) {
    const auto inside = detail::either(x.value < Dual(high).value, x.slope, {});
    clamped.slope = detail::either(x.value > Dual(low).value, inside, {});
  }
  return clamped;
}

/// `x` to the power of `y`. Where a factor of a derivative is 0 and the other infinite, it is 0.
template <class Left, class Right, class Dual = detail::DualOf<Left, Right>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual pow(Left x, Right y) {
  const auto [base_slope, base, base_trail] = Dual(x);
  const auto [exponent_slope, exponent, exponent_trail] = Dual(y);
  const auto trail = base_trail | exponent_trail;
  const auto power = trail.rounded(Dual(pow(base, exponent)).value);
  const auto by_base = where(exponent == 0, 0, exponent * pow(base, exponent - 1));
  const auto by_exponent = where(power == 0, 0, power * log(where(base == 0, 1, base)));
  return {power, base_slope * by_base + exponent_slope * by_exponent, trail};
}

/// The angle of the point (`x`, `y`). At the origin, its derivatives are 0.
template <class Up, class Across, class Dual = detail::DualOf<Up, Across>>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual atan2(Up y, Across x) {
  const Dual up = y;
  const Dual across = x;
  const auto squares = up.value * up.value + across.value * across.value;
  const auto turn = up.slope * across.value + across.slope * -up.value;
  return {Dual(atan2(up.value, across.value)).value, turn * where(squares == 0, 0, 1 / squares),
          up.trail | across.trail};
}

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_DERIVATIVE
#undef OPWRIGHT_DETAIL_STEPS
