// What the CPU's float functions are made of.
//
// None of them has a branch, a table or a call, so a compiler can vectorise a loop around them.
// Each polynomial is a minimax fit of the function's relative error, on the range beside it.
#pragma once

#include <cstdint>
#include <limits>

#include <opwright/base/bits.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace single {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// The first part of ln 2 has so few bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;
inline constexpr float kLog2E = 0x1.715476p0F;

inline constexpr uint32_t kSignBit = 0x80000000U;
inline constexpr uint32_t kFractionBits = 23;

OPWRIGHT_DETAIL_INLINE uint32_t bits_of(float x) { return bit_cast<uint32_t>(x); }
OPWRIGHT_DETAIL_INLINE float from_bits(uint32_t bits) { return bit_cast<float>(bits); }
OPWRIGHT_DETAIL_INLINE float abs(float x) { return OPWRIGHT_DETAIL_MATH(fabsf)(x); }

/// `x`, times the sign of `other`.
OPWRIGHT_DETAIL_INLINE float times_sign(float x, float other) {
  return from_bits(bits_of(x) ^ (bits_of(other) & kSignBit));
}

// These keep a NaN.
OPWRIGHT_DETAIL_INLINE float at_most(float x, float limit) { return select(x > limit, limit, x); }
OPWRIGHT_DETAIL_INLINE float at_least(float x, float limit) { return select(x < limit, limit, x); }

/// `first` is the constant term.
template <class Real, class... Rest>
OPWRIGHT_DETAIL_INLINE Real polynomial([[maybe_unused]] Real x, Real first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return polynomial(x, rest...) * x + first;
  }
}

/// The integer nearest to a number of size below 2^22.
class Nearest {
 public:
  OPWRIGHT_DETAIL_INLINE explicit Nearest(float x) : shifted_(x + kShift) {}

  OPWRIGHT_DETAIL_INLINE float value() const {
#ifdef __FAST_MATH__
    // The compiler would cancel the two shifts.
    return static_cast<float>(static_cast<int32_t>(bits_of(shifted_) - bits_of(kShift)));
#else
    return shifted_ - kShift;
#endif
  }

  /// 2 to the power of `value() + offset`, which must be from -126 to 127. At -127 it is 0.
  OPWRIGHT_DETAIL_INLINE float power_of_two(int32_t offset = 0) const {
    return from_bits((bits_of(shifted_) + static_cast<uint32_t>(offset)) << kFractionBits);
  }

 private:
  // Floats of this size have no fraction, so a sum's last bits are an exponent with its bias.
  static constexpr float kShift = 0x1.8p23F + 127;

  float shifted_;
};

}  // namespace single
OPWRIGHT_END_DETAIL
