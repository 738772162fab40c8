// The two 8-bit floating-point types. They store; arithmetic on them happens in float.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <opwright/types/half.hpp>

// NVIDIA's GPUs convert them with one instruction from Ada and Hopper on.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
#define OPWRIGHT_DETAIL_HAS_FLOAT8
#endif

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Converts to and from float implicitly, rounding to the nearest even value. No conversion
/// branches. `Largest` has the bits of the largest finite number.
template <unsigned FractionBits, uint32_t Largest, bool HasInfinity>
struct OPWRIGHT_VISIBLE Float8 {
  static constexpr bool kIsNarrowFloat = true;
  static constexpr uint32_t kBias = (0x40U >> FractionBits) - 1;
  static constexpr uint32_t kOverflow = HasInfinity ? Largest + 1 : Largest;
  static constexpr uint32_t kNaN = 0x7F;

  uint8_t bits;

  Float8() = default;

  // NOLINTBEGIN(google-explicit-constructor): kernels use it like any other number.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  OPWRIGHT_HD Float8(Number value) : bits(encode(static_cast<float>(value))) {}

  OPWRIGHT_HD operator float() const {
#ifdef OPWRIGHT_DETAIL_HAS_FLOAT8
    uint32_t halves = uint32_t{bits} << 8U;  // An e5m2 is the upper half of a float16.
    if constexpr (!HasInfinity)
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16_t{bits}));
    return Binary16::decode(static_cast<uint16_t>(halves));
#else
    const uint32_t size = bits & 0x7FU;
    const float small = static_cast<float>(static_cast<int32_t>(size)) * kStep;
    const uint32_t finite =
        select(size >> FractionBits == 0, bit_cast<uint32_t>(small), (size << kDropped) + kBiasGap);
    const uint32_t special = select(size == kOverflow, 0x7F800000U, 0x7FC00000U);
    return bit_cast<float>((bits & 0x80U) << 24U | select(size > Largest, special, finite));
#endif
  }
  // NOLINTEND(google-explicit-constructor)

  template <NarrowFloat Other>
  OPWRIGHT_HD explicit Float8(Other other) : bits(encode(other)) {}

 private:
  static constexpr unsigned kDropped = 23 - FractionBits;  // Of a float's fraction bits.
  static constexpr uint32_t kBiasGap = (127 - kBias) << 23U;
  static constexpr float kStep = 1.0F / (1U << (kBias + FractionBits - 1));  // Between subnormals.

  static OPWRIGHT_HD uint8_t encode(float value) {
#ifdef OPWRIGHT_DETAIL_HAS_FLOAT8
    uint16_t pair;
    if constexpr (HasInfinity) {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
      // The instruction stops at the largest number, and infinity is the next.
      if (value >= 61440.0F || value <= -61440.0F) ++pair;
    } else {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    }
    return static_cast<uint8_t>(pair);
#else
    const auto all = bit_cast<uint32_t>(value);
    const uint32_t size = all & 0x7FFFFFFFU;
    // Adding this rounds to whole steps, and leaves their count in the lowest bits.
    const float shifter = kStep * 0x1p23F;
    const uint32_t small =
        bit_cast<uint32_t>(bit_cast<float>(size) + shifter) - bit_cast<uint32_t>(shifter);
    const uint32_t half_to_even = (1U << (kDropped - 1)) - 1 + ((size >> kDropped) & 1U);
    const uint32_t normal = (size - kBiasGap + half_to_even) >> kDropped;
    const uint32_t rounded = select(size < kBiasGap + (1U << 23U), small, normal);
    const uint32_t limit = select(size > 0x7F800000U, kNaN, kOverflow);
    return static_cast<uint8_t>((all >> 24U & 0x80U) | (rounded < limit ? rounded : limit));
#endif
  }
};

}  // namespace detail

/// The element type of float8_e4m3fn tensors. It has no infinity: what is too large becomes 448.
using float8_e4m3fn = detail::Float8<3, 0x7E, false>;

/// The element type of float8_e5m2 tensors.
using float8_e5m2 = detail::Float8<2, 0x7B, true>;

OPWRIGHT_END_NAMESPACE

// For `std::numeric_limits<T>::max()`, which a kernel that quantises scales to.
template <unsigned FractionBits, uint32_t Largest, bool HasInfinity>
class std::numeric_limits<opwright::detail::Float8<FractionBits, Largest, HasInfinity>>
    : public std::numeric_limits<float> {
  using Float8 = opwright::detail::Float8<FractionBits, Largest, HasInfinity>;

  static constexpr int kFraction = FractionBits;
  static constexpr int kStep = 1U << FractionBits;  // From one exponent to the next.
  static constexpr int kBias = Float8::kBias;

  static constexpr OPWRIGHT_HD Float8 from_bits(int bits) {
    Float8 number{};
    number.bits = static_cast<uint8_t>(bits);
    return number;
  }

 public:
  static constexpr bool is_iec559 = false;
  static constexpr bool has_infinity = HasInfinity;
  static constexpr bool has_signaling_NaN = false;  // NOLINT(readability-identifier-naming)
  static constexpr int digits = kFraction + 1;
  static constexpr int min_exponent = 2 - kBias;
  static constexpr int max_exponent = int{Largest >> FractionBits} - kBias + 1;
  // 0.301 is the decimal logarithm of 2.
  static constexpr int digits10 = 0;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  static constexpr OPWRIGHT_HD Float8 min() { return from_bits(kStep); }
  static constexpr OPWRIGHT_HD Float8 max() { return from_bits(Largest); }
  static constexpr OPWRIGHT_HD Float8 lowest() { return from_bits(0x80 + Largest); }
  static constexpr OPWRIGHT_HD Float8 epsilon() { return from_bits((kBias - kFraction) * kStep); }
  static constexpr OPWRIGHT_HD Float8 round_error() { return from_bits((kBias - 1) * kStep); }
  static constexpr OPWRIGHT_HD Float8 denorm_min() { return from_bits(1); }
  static constexpr OPWRIGHT_HD Float8 infinity() { return from_bits(Float8::kOverflow); }
  static constexpr OPWRIGHT_HD Float8 quiet_NaN() { return from_bits(Float8::kNaN); }
  // NOLINTEND(readability-identifier-naming)
};
