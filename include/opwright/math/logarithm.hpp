// The logarithm of a float, and the functions that are built on it.
#pragma once

#include <cstdint>

#include <opwright/math/exponential.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace single {

/// A positive, finite number, as 2^k m with m between the square roots of 1/2 and 2.
struct SplitLog {
  OPWRIGHT_DETAIL_INLINE explicit SplitLog(float x) {
    constexpr uint32_t kLeast = 0x3F3504F3U;  // The smallest m.
    const bool is_subnormal = x < 0x1p-126F;
    const uint32_t above = bits_of(x * select(is_subnormal, 0x1p24F, 1.0F)) - kLeast;
    // NOLINTNEXTLINE(bugprone-signed-bitwise): the shift keeps the sign.
    k = static_cast<float>((static_cast<int32_t>(above) >> kFractionBits) -
                           select(is_subnormal, 24, 0));
    m = from_bits((above & 0x7FFFFFU) + kLeast);
  }

  float k;
  float m;
};

/// `finite` where `x` is positive and finite, and elsewhere the logarithm of `x`.
OPWRIGHT_DETAIL_INLINE float with_limits_of_log(float finite, float x) {
  const float limit = select(x == 0, -kInfinity, select(x < 0, kNaN, x));
  return select(bits_of(x) - 1 < bits_of(kInfinity) - 1, finite, limit);
}

/// log(1 + f) - f, for the m of a SplitLog less 1.
OPWRIGHT_DETAIL_INLINE float curve_of_log(float f) {
  return f * f *
         polynomial(f, -0.49999988F, 0.33333325F, -0.2500161F, 0.20002013F, -0.1660843F,
                    0.14180596F, -0.132475F, 0.12914729F, -0.0762317F);
}

/// log(x) + small, with one rounding.
OPWRIGHT_DETAIL_INLINE float log_plus(float x, float small) {
  const auto [k, m] = SplitLog(x);
  const float f = m - 1;
  return with_limits_of_log(k * kLn2High + (f + (curve_of_log(f) + (k * kLn2Low + small))), x);
}

OPWRIGHT_DETAIL_INLINE float log2(float x) {
  const auto [k, m] = SplitLog(x);
  const float f = m - 1;
  return with_limits_of_log(k + (f + (f * 0.44269504F + curve_of_log(f) * kLog2E)), x);
}

OPWRIGHT_DETAIL_INLINE float log(float x) { return log_plus(x, -0.0F); }

OPWRIGHT_DETAIL_INLINE float log1p(float x) {
  const float sum = 1 + x;
  const float lost = x - (sum - 1);
  return select(sum == 1, x, log_plus(sum, lost / sum));
}

/// x^y for x >= 0. The exponent is a double, since its error grows with its size.
OPWRIGHT_DETAIL_INLINE float pow_of_size(float x, float y) {
  const auto [exponent, m] = SplitLog(x);
  const double s = (double{m} - 1) / (double{m} + 1);
  const double log2_m =
      s * polynomial(s * s, 2.885390081790146, 0.9617966732765793, 0.5770835960297107,
                     0.41167211864854647, 0.34074028471827184);
  return exp2_of(y * (with_limits_of_log(exponent, x) + log2_m));
}

OPWRIGHT_DETAIL_INLINE float pow(float x, float y) {
  // From 2^24 up, all floats are even.
  const float bounded = select(abs(y) < 0x1p24F, y, 0.0F);
  const auto whole = static_cast<int32_t>(bounded);
  const uint32_t odd_bit = static_cast<uint32_t>(whole) << 31U;
  const float size = pow_of_size(abs(x), y);
  const float of_fraction = select(x < 0, select(x == -kInfinity, size, kNaN), size);
  const float result = select(static_cast<float>(whole) == bounded,
                              from_bits(bits_of(size) | (bits_of(x) & odd_bit)), of_fraction);
  const float base = select(abs(y) == kInfinity, abs(x), x);
  return select(y == 0, 1.0F, select(base == 1, 1.0F, result));
}

}  // namespace single
OPWRIGHT_END_DETAIL
