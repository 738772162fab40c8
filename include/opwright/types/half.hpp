// The two 16-bit floating-point types. They store; arithmetic on them happens in float.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <opwright/base/bits.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

// No conversion branches, so loops over these types become vector code.

/// IEEE 754 binary16: 5 exponent bits and 10 fraction bits.
struct OPWRIGHT_VISIBLE Binary16 {
  static OPWRIGHT_HD uint16_t encode(float value) {
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t sign = (bits >> 16U) & 0x8000U;
    const uint32_t size = bits & 0x7FFFFFFFU;
    // Below 2^-14, adding 0.5 rounds to steps of 2^-24.
    const uint32_t small = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5F) - 0x3F000000U;
    const uint32_t normal = (size - kBiasGap + 0xFFFU + ((size >> 13U) & 1U)) >> 13U;
    const uint32_t limit = select(size > 0x7F800000U, 0x7E00U, 0x7C00U);  // NaN or infinity.
    const uint32_t result = select(size < 0x38800000U, small, normal);
    return static_cast<uint16_t>(sign | (result < limit ? result : limit));
#endif
  }

  static OPWRIGHT_HD float decode(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t sign = (bits & 0x8000U) << 16U;
    const uint32_t size = bits & 0x7FFFU;
    const uint32_t normal = (size << 13U) + select(size >= 0x7C00U, 2 * kBiasGap, kBiasGap);
    const float small = static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F;
    return bit_cast<float>(sign | select(size < 0x0400U, bit_cast<uint32_t>(small), normal));
#endif
  }

  static constexpr uint32_t kBiasGap = (127U - 15U) << 23U;
  static constexpr unsigned kFractionBits = 10;
};

/// The upper half of a float.
struct OPWRIGHT_VISIBLE Brain16 {
  static OPWRIGHT_HD uint16_t encode(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
    const bool is_nan = static_cast<int32_t>(bits & 0x7FFFFFFFU) > 0x7F800000;
    return static_cast<uint16_t>((is_nan ? 0x7FC00000U : rounded) >> 16U);
#endif
  }

  static OPWRIGHT_HD float decode(uint16_t bits) { return bit_cast<float>(uint32_t{bits} << 16U); }

  static constexpr unsigned kFractionBits = 7;
};

/// A type that only stores, and computes in float.
template <class T>
concept NarrowFloat = T::kIsNarrowFloat;

/// Converts to and from float implicitly, rounding to the nearest even value.
template <class Format>
struct OPWRIGHT_VISIBLE Half {
  static constexpr bool kIsNarrowFloat = true;

  uint16_t bits;

  Half() = default;
  // NOLINTBEGIN(google-explicit-constructor): kernels use it like any other number.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  OPWRIGHT_HD Half(Number value) : bits(Format::encode(static_cast<float>(value))) {}
  OPWRIGHT_HD operator float() const { return Format::decode(bits); }
  // NOLINTEND(google-explicit-constructor)
  template <NarrowFloat Other>
  OPWRIGHT_HD explicit Half(Other other) : bits(Format::encode(other)) {}

  OPWRIGHT_HD Half& operator+=(float other) { return *this = *this + other; }
  OPWRIGHT_HD Half& operator-=(float other) { return *this = *this - other; }
  OPWRIGHT_HD Half& operator*=(float other) { return *this = *this * other; }
  OPWRIGHT_HD Half& operator/=(float other) { return *this = *this / other; }
};

}  // namespace detail

/// The element type of float16 tensors.
using float16 = detail::Half<detail::Binary16>;

/// The element type of bfloat16 tensors.
using bfloat16 = detail::Half<detail::Brain16>;

OPWRIGHT_END_NAMESPACE

/// Without this, `std::numeric_limits<T>::lowest()` and the like would compile and give zero.
template <class Format>
class std::numeric_limits<opwright::detail::Half<Format>> : public std::numeric_limits<float> {
  using Half = opwright::detail::Half<Format>;
  static constexpr int kFraction = Format::kFractionBits;
  static constexpr int kStep = 1U << Format::kFractionBits;  // From one exponent to the next.
  static constexpr int kBias = 0x4000 / kStep - 1;
  static constexpr int kInfinity = (2 * kBias + 1) * kStep;

  static constexpr OPWRIGHT_HD Half from_bits(int bits) {
    Half half{};
    half.bits = static_cast<uint16_t>(bits);
    return half;
  }

 public:
  static constexpr bool is_iec559 = kFraction == 10;
  static constexpr int digits = kFraction + 1;
  static constexpr int min_exponent = 2 - kBias;
  static constexpr int max_exponent = kBias + 1;
  // 0.301 is the decimal logarithm of 2.
  static constexpr int digits10 = kFraction * 301 / 1000;
  static constexpr int max_digits10 = digits * 301 / 1000 + 2;
  static constexpr int min_exponent10 = (min_exponent - 1) * 301 / 1000;
  static constexpr int max_exponent10 = max_exponent * 301 / 1000;

  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  static constexpr OPWRIGHT_HD Half min() { return from_bits(kStep); }
  static constexpr OPWRIGHT_HD Half max() { return from_bits(kInfinity - 1); }
  static constexpr OPWRIGHT_HD Half lowest() { return from_bits(0x8000 + kInfinity - 1); }
  static constexpr OPWRIGHT_HD Half epsilon() { return from_bits((kBias - kFraction) * kStep); }
  static constexpr OPWRIGHT_HD Half round_error() { return from_bits((kBias - 1) * kStep); }
  static constexpr OPWRIGHT_HD Half denorm_min() { return from_bits(1); }
  static constexpr OPWRIGHT_HD Half infinity() { return from_bits(kInfinity); }
  static constexpr OPWRIGHT_HD Half quiet_NaN() { return from_bits(kInfinity + kStep / 2); }
  static constexpr OPWRIGHT_HD Half signaling_NaN() { return from_bits(kInfinity + 1); }
  // NOLINTEND(readability-identifier-naming)
};
