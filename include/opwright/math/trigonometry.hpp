// The sine, cosine and tangent of a float of any size, and the arc tangent.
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
OPWRIGHT_DETAIL_INLINE double sine_from(double start, float x) {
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
  return select(OPWRIGHT_DETAIL_MATH(fabs)(halves) == 1, -sine, sine);
}

OPWRIGHT_DETAIL_INLINE float sin(float x) {
  return times_sign(static_cast<float>(sine_from(0, abs(x))), x);
}

OPWRIGHT_DETAIL_INLINE float cos(float x) { return static_cast<float>(sine_from(0.25, abs(x))); }

OPWRIGHT_DETAIL_INLINE float tan(float x) {
  return times_sign(static_cast<float>(sine_from(0, abs(x)) / sine_from(0.25, abs(x))), x);
}

OPWRIGHT_DETAIL_INLINE float atan2(float y, float x) {
  constexpr float kQuarterTurn = 0x1.921fb6p0F;
  constexpr float kRestOfQuarterTurn = -0x1.777a5cp-25F;
  const bool is_steep = abs(y) > abs(x);
  const float ratio = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x));
  // Two zeros have the slope 0, and two infinities 1.
  const float t = select(abs(x) == abs(y), select(y == 0, 0.0F, 1.0F), ratio);
  const float flat = t + t * (t * t) *
                             polynomial(t * t, -0.33333153F, 0.19993773F, -0.14211056F, 0.10666004F,
                                        -0.075522125F, 0.043211833F, -0.01636791F, 0.0029206877F);
  const float quarters = select(is_steep, 1.0F, 1 - times_sign(1, x));
  const float beyond = times_sign(select(is_steep, -flat, flat), x);
  return times_sign(quarters * kQuarterTurn + (quarters * kRestOfQuarterTurn + beyond), y);
}

OPWRIGHT_DETAIL_INLINE float atan(float x) { return atan2(x, 1); }

}  // namespace single
OPWRIGHT_END_DETAIL
