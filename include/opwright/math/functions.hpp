// Maths for kernels: the same names on both devices, and vector code for floats on a CPU.
// docs/reference/maths.md has the error bound of each.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <opwright/math/exponential.hpp>
#include <opwright/math/logarithm.hpp>
#include <opwright/math/trigonometry.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class T>
concept Number = std::is_arithmetic_v<T> || NarrowFloat<T>;

/// A number of a formula. derivatives.hpp has the functions of those.
template <class T>
concept FormulaNumber = requires(T number) { number.trail; };

/// The type that arithmetic on these gives.
template <class... Ts>
using Common = std::common_type_t<std::conditional_t<NarrowFloat<Ts>, float, Ts>...>;

/// The type that a function of these is computed in.
template <class... Ts>
using RealOf = std::conditional_t<std::same_as<Common<Ts...>, float>, float, double>;

/// GCC 12 cannot vectorise the load of a bool, as from a mask, but it can that of a byte.
template <class Condition>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD bool holds(const Condition& condition) {
  if constexpr (std::same_as<Condition, const bool&>) {
    return bit_cast<uint8_t>(condition) != 0;
  } else {
    return static_cast<bool>(condition);
  }
}

/// `value`, or a NaN if `other` is one. All bits set are a NaN, and quicker than a choice.
template <class T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD T or_nan(T value, T other) {
  using Bits = BitsOf<T>;
  const bool is_nan = other != other;  // NOLINT(misc-redundant-expression)
  return bit_cast<T>(static_cast<Bits>(bit_cast<Bits>(value) | (Bits{0} - is_nan)));
}

OPWRIGHT_END_DETAIL

// A GPU has CUDA's function. A CPU has ours for a float, and the C library's for a double.
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
#define OPWRIGHT_DETAIL_COMPUTE(Real, function, ...) return ::function(__VA_ARGS__)
#else
#define OPWRIGHT_DETAIL_COMPUTE(Real, function, ...) \
  if constexpr (std::same_as<Real, float>) {         \
    return detail::single::function(__VA_ARGS__);    \
  } else                                             \
    return OPWRIGHT_DETAIL_MATH(function)(__VA_ARGS__)
#endif

#define OPWRIGHT_DETAIL_FUNCTION(function)                             \
  template <detail::Number T>                                          \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<T> function(T x) { \
    using Real = detail::RealOf<T>;                                    \
    OPWRIGHT_DETAIL_COMPUTE(Real, function, static_cast<Real>(x));     \
  }

// Each processor has an instruction for these.
#define OPWRIGHT_DETAIL_ROUNDING(function, builtin)                    \
  template <detail::Number T>                                          \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<T> function(T x) { \
    if constexpr (std::is_integral_v<T>) {                             \
      return x;                                                        \
    } else if constexpr (std::same_as<detail::Common<T>, float>) {     \
      return OPWRIGHT_DETAIL_MATH(builtin##f)(x);                      \
    } else {                                                           \
      return OPWRIGHT_DETAIL_MATH(builtin)(x);                         \
    }                                                                  \
  }

OPWRIGHT_BEGIN_NAMESPACE

/// e to the power of `x`.
OPWRIGHT_DETAIL_FUNCTION(exp)
/// 2 to the power of `x`.
OPWRIGHT_DETAIL_FUNCTION(exp2)
/// `exp(x) - 1`, accurate near 0.
OPWRIGHT_DETAIL_FUNCTION(expm1)
/// The natural logarithm.
OPWRIGHT_DETAIL_FUNCTION(log)
/// The logarithm to the base 2.
OPWRIGHT_DETAIL_FUNCTION(log2)
/// `log(1 + x)`, accurate near 0.
OPWRIGHT_DETAIL_FUNCTION(log1p)
/// The hyperbolic tangent.
OPWRIGHT_DETAIL_FUNCTION(tanh)
/// The error function.
OPWRIGHT_DETAIL_FUNCTION(erf)
/// `1 - erf(x)`, accurate for a large `x`.
OPWRIGHT_DETAIL_FUNCTION(erfc)
/// The sine of an angle in radians.
OPWRIGHT_DETAIL_FUNCTION(sin)
/// The cosine of an angle in radians.
OPWRIGHT_DETAIL_FUNCTION(cos)
/// The tangent of an angle in radians.
OPWRIGHT_DETAIL_FUNCTION(tan)
/// The angle in radians whose tangent is `x`.
OPWRIGHT_DETAIL_FUNCTION(atan)

/// The nearest whole number that is not above `x`.
OPWRIGHT_DETAIL_ROUNDING(floor, floor)
/// The nearest whole number that is not below `x`.
OPWRIGHT_DETAIL_ROUNDING(ceil, ceil)
/// The nearest whole number, and of two the even one, as in PyTorch and NumPy.
OPWRIGHT_DETAIL_ROUNDING(round, rint)
/// `x` without its fraction.
OPWRIGHT_DETAIL_ROUNDING(trunc, trunc)

/// The angle of the point (`x`, `y`) in radians, from -pi to pi.
template <detail::Number Up, detail::Number Across>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<Up, Across> atan2(Up y, Across x) {
  using Real = detail::RealOf<Up, Across>;
  OPWRIGHT_DETAIL_COMPUTE(Real, atan2, static_cast<Real>(y), static_cast<Real>(x));
}

/// `1 / (1 + exp(-x))`, which never overflows.
template <detail::Number T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<T> sigmoid(T x) {
  using Real = detail::RealOf<T>;
#ifndef OPWRIGHT_DETAIL_DEVICE_PASS
  if constexpr (std::same_as<Real, float>) return detail::single::sigmoid(x);
#endif
  const auto value = static_cast<Real>(x);
  const Real e = opwright::exp(value < 0 ? value : -value);
  return (value < 0 ? e : 1) / (1 + e);
}

/// The square root.
template <detail::Number T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<T> sqrt(T x) {
  if constexpr (std::same_as<detail::RealOf<T>, float>) {
    return OPWRIGHT_DETAIL_MATH(sqrtf)(x);
  } else {
    return OPWRIGHT_DETAIL_MATH(sqrt)(static_cast<double>(x));
  }
}

/// `1 / sqrt(x)`.
template <detail::Number T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<T> rsqrt(T x) {
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  return ::rsqrt(static_cast<detail::RealOf<T>>(x));
#else
  return 1 / opwright::sqrt(x);
#endif
}

/// `x` to the power of `y`. An integer exponent leaves a float a float.
template <detail::Number Base, detail::Number Exponent>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::RealOf<Base, Exponent> pow(Base x, Exponent y) {
  using Real = detail::RealOf<Base, Exponent>;
  const auto base = static_cast<Real>(x);
  const auto exponent = static_cast<Real>(y);
  // Small powers are products. On a CPU, to ask at run time would keep a loop scalar.
  bool is_known = true;
#ifndef OPWRIGHT_DETAIL_DEVICE_PASS
  is_known = OPWRIGHT_DETAIL_IS_CONSTANT(exponent);
#endif
  if (is_known && exponent == 1) return base;
  if (is_known && exponent == 2) return base * base;
  if (is_known && exponent == 3) return base * base * base;
  OPWRIGHT_DETAIL_COMPUTE(Real, pow, base, exponent);
}

/// `condition ? a : b`, which leaves a loop fit for vectors. Both are computed.
template <class Condition, detail::Number Left, detail::Number Right>
  requires(!detail::FormulaNumber<Condition>)
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<Left, Right> where(Condition&& condition, Left a,
                                                                     Right b) {
  using Common = detail::Common<Left, Right>;
  return detail::select(detail::holds<Condition>(condition), static_cast<Common>(a),
                        static_cast<Common>(b));
}

/// The absolute value.
template <detail::Number T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<T> abs(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x > 0 ? x : static_cast<T>(-x);
  } else if constexpr (std::same_as<detail::Common<T>, float>) {
    return OPWRIGHT_DETAIL_MATH(fabsf)(x);
  } else {
    return OPWRIGHT_DETAIL_MATH(fabs)(x);
  }
}

/// The absolute value of a complex number. No step on the way overflows.
template <class Real>
OPWRIGHT_HD Real abs(complex<Real> z) {
  if constexpr (std::same_as<Real, float>) {
    return static_cast<float>(opwright::sqrt(norm(complex<double>(z))));
  } else {
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
    return ::hypot(z.real(), z.imag());
#else
    return OPWRIGHT_DETAIL_MATH(hypot)(z.real(), z.imag());
#endif
  }
}

/// e to the power of a complex number.
template <class Real>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD complex<Real> exp(complex<Real> z) {
  return complex<Real>(opwright::cos(z.imag()), opwright::sin(z.imag())) * opwright::exp(z.real());
}

/// The larger of two numbers, or NaN if either is.
template <detail::Number Left, detail::Number Right>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<Left, Right> max(Left a, Right b) {
  const auto first = static_cast<detail::Common<Left, Right>>(a);
  const auto second = static_cast<detail::Common<Left, Right>>(b);
  return detail::or_nan(second > first ? second : first, second);
}

/// The smaller of two numbers, or NaN if either is.
template <detail::Number Left, detail::Number Right>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<Left, Right> min(Left a, Right b) {
  const auto first = static_cast<detail::Common<Left, Right>>(a);
  const auto second = static_cast<detail::Common<Left, Right>>(b);
  return detail::or_nan(second < first ? second : first, second);
}

/// `min(max(x, low), high)`.
template <detail::Number T, detail::Number Low, detail::Number High>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<T, Low, High> clamp(T x, Low low, High high) {
  return opwright::min(opwright::max(x, low), high);
}

/// 1 for a positive number and -1 for a negative one. A zero or a NaN stays as it is.
template <detail::Number T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Common<T> sign(T x) {
  using Common = detail::Common<T>;
  const auto value = static_cast<Common>(x);
  return detail::select(value > 0, Common(1),
                        detail::select(value < opwright::abs(value), Common(-1), value));
}

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_ROUNDING
#undef OPWRIGHT_DETAIL_FUNCTION
#undef OPWRIGHT_DETAIL_COMPUTE
