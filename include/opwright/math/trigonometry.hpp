// The sine and cosine of a float of any size.
#pragma once

#include <cstdint>

#include <opwright/math/single.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace single {

/// Adds each `x * part` to `turns`, and drops the whole turns each time.
OPWRIGHT_DETAIL_INLINE double add_turns(double turns, double x, auto... part) {
  ((turns += x * part, turns -= OPWRIGHT_DETAIL_MATH(rint)(turns)), ...);
  return turns;
}

/// sin(x + 2 pi start), for x >= 0.
OPWRIGHT_DETAIL_INLINE float sine_from(double start, float x) {
  // 1 / (2 pi), in parts of 28 bits. Their products with a float are exact, so no digit is lost
  // however many turns cancel.
  double turns = add_turns(0, x, 0x1.45f306cp-3, 0x1.c9c882ap-31, 0x1.4fe13a8p-61, 0x1.f47d4dp-88,
                           0x1.bb81b6cp-115);
  turns += x * 0x1.4acc9e21c821p-145 + start;
  // Each half turn changes the sign.
  const double halves = OPWRIGHT_DETAIL_MATH(rint)(2 * turns);
  const double t = turns - halves / 2;
  const double sine = t * polynomial(t * t, 6.283185273790773, -41.34167747838574,
                                     81.60223124229556, -76.57499217141277, 39.710918061637216);
  const auto result = static_cast<float>(sine);
  return select(abs(static_cast<float>(halves)) == 1, -result, result);
}

OPWRIGHT_DETAIL_INLINE float sin(float x) { return times_sign(sine_from(0, abs(x)), x); }
OPWRIGHT_DETAIL_INLINE float cos(float x) { return sine_from(0.25, abs(x)); }

}  // namespace single
OPWRIGHT_END_DETAIL
