// The exponential of a float, and the functions that are built on it.
#pragma once

#include <cstdint>

#include <opwright/math/single.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace single {

/// e^x, for |x| <= 176.
///
/// It is e^r 2^k 2^k, since one power of two could not reach the subnormal numbers. At the lower
/// end 2^k is 0, so nothing underflows: that takes some processors a hundred cycles, and masks
/// hold many -inf.
OPWRIGHT_DETAIL_INLINE float bounded_exp(float x) {
  const Nearest k(x * (kLog2E / 2));
  const float r = x - k.value() * (2 * kLn2High) - k.value() * (2 * kLn2Low);  // |r| <= ln 2
  return polynomial(r, 1.0F, 1.0F, 0.50000036F, 0.16666616F, 0.041661203F, 0.008335976F,
                    0.0014105384F, 0.0001962824F) *
         k.power_of_two() * k.power_of_two();
}

OPWRIGHT_DETAIL_INLINE float exp(float x) {
  return bounded_exp(at_most(at_least(x, -176.0F), 176.0F));
}

OPWRIGHT_DETAIL_INLINE float sigmoid(float x) {
  const float e = bounded_exp(at_least(-abs(x), -176.0F));
  return select(x < 0, e, 1.0F) / (1 + e);
}

/// 2^f - 1, for |f| <= 1/2.
OPWRIGHT_DETAIL_INLINE float exp2_less_one(float f) {
  return f * polynomial(f, 0.6931472F, 0.24022649F, 0.055503674F, 0.009618309F, 0.0013387388F,
                        0.0001538284F);
}

/// 2^x, for a float or a double. It scales in two steps, to reach the subnormal numbers.
template <class Real>
OPWRIGHT_DETAIL_INLINE float exp2_of(Real x) {
  const auto rough = static_cast<float>(x);
  const Nearest k(at_most(at_least(rough, -151.0F), 129.0F));
  const float f = select(abs(rough) > 151, 0.0F, static_cast<float>(x - k.value()));
  const bool is_small = rough < 0;
  return (1 + exp2_less_one(f)) * k.power_of_two(select(is_small, 64, -64)) *
         select(is_small, 0x1p-64F, 0x1p64F);
}

OPWRIGHT_DETAIL_INLINE float exp2(float x) { return exp2_of(x); }

/// e^x, as 2^k (1 + growth).
struct SplitExp {
  OPWRIGHT_DETAIL_INLINE explicit SplitExp(float x) : k(x * kLog2E) {
    const float r = x - k.value() * kLn2High - k.value() * kLn2Low;  // |r| <= ln(2) / 2
    growth =
        r +
        r * r * polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366272F, 0.0013870696F);
  }

  Nearest k;
  float growth;
};

OPWRIGHT_DETAIL_INLINE float expm1(float x) {
  const auto [k, growth] = SplitExp(at_most(at_least(x, -20.0F), 89.0F));
  const float half = k.power_of_two(-1);  // 2^k itself can overflow.
  return select(abs(x) < 0x1p-25F, x, 2 * (half * growth + (half - 0.5F)));
}

OPWRIGHT_DETAIL_INLINE float tanh(float x) {
  const auto [k, growth] = SplitExp(2 * at_most(abs(x), 10.0F));
  const float rise = k.power_of_two() * growth + (k.power_of_two() - 1);
  return times_sign(rise / (rise + 2), x);
}

OPWRIGHT_DETAIL_INLINE float erf(float x) {
  const float size = at_most(abs(x), 4.0F);
  // log2(1 - erf(x)), up to 4.
  const float power =
      size * polynomial(size, -1.627907F, -0.9184447F, -0.14832157F, 0.02785221F, -0.00026511133F,
                        -0.0018281669F, 0.0005573536F, -5.9753802e-05F);
  const Nearest k(power);
  const float growth = exp2_less_one(power - k.value());
  return times_sign((1 - k.power_of_two()) - k.power_of_two() * growth, x);
}

OPWRIGHT_DETAIL_INLINE float erfc(float x) {
  const float size = at_most(abs(x), 10.1F);
  // erfc(x) exp(x^2) (1 + 2x), up to 10.1.
  const float scaled = polynomial((size - 2) / (size + 2), 1.2769784F, -0.09276398F, -0.16603142F,
                                  0.16405535F, -0.0542043F, -0.008059875F, 0.00863168F,
                                  0.0013135227F, -0.0012299271F, -0.0004005766F);
  // The exponent is a double, since its error grows with its size.
  const float tail = exp2_of(double{size} * size * -1.4426950408889634) * (scaled / (1 + 2 * size));
  return select(x < 0, 2 - tail, tail);
}

}  // namespace single
OPWRIGHT_END_DETAIL
