// Random numbers that depend only on a seed and an index, so no order of threads changes them.
#pragma once

#include <cstdint>

#include <opwright/math/functions.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The Threefry-2x32 generator with 20 rounds (Salmon et al., 2011). It multiplies nothing, so it
/// is quick in any vector unit.
class Threefry {
 public:
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Threefry(const int32_t* key, uint64_t counter) {
    const auto a = static_cast<uint32_t>(key[0]);
    const auto b = static_cast<uint32_t>(key[1]);
    const uint32_t c = a ^ b ^ 0x1BD11BDAU;
    first = static_cast<uint32_t>(counter >> 32U) + a;
    second = static_cast<uint32_t>(counter) + b;
    mix<13, 15, 26, 6>(b, c + 1);
    mix<17, 29, 16, 24>(c, a + 2);
    mix<13, 15, 26, 6>(a, b + 3);
    mix<17, 29, 16, 24>(b, c + 4);
    mix<13, 15, 26, 6>(c, a + 5);
  }

  uint32_t first;
  uint32_t second;

 private:
  template <unsigned... Turns>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD void mix(uint32_t to_first, uint32_t to_second) {
    ((first += second, second = (second << Turns | second >> (32 - Turns)) ^ first), ...);
    first += to_first;
    second += to_second;
  }
};

/// The highest 24 bits, which a float holds exactly, as a fraction.
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD float unit_fraction(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8U)) * 0x1p-24F;
}

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// A parameter of a portable kernel: random numbers, which the host seeds anew for each call. A
/// backward that names it gets the forward's numbers. A CUDA kernel can draw only in device code.
class OPWRIGHT_VISIBLE Random {
 public:
  Random() = default;

  /// Made by opwright, from two words in the device's memory.
  explicit Random(const int32_t* seed) : seed_(seed) {}

  /// Number `index` of those that are uniform from 0 to below 1, in steps of 2^-24.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD float uniform(int64_t index) const {
    return detail::unit_fraction(detail::Threefry(seed_, static_cast<uint64_t>(index)).first);
  }

  /// Number `index` of those that are normal, with mean 0 and variance 1. It is independent of
  /// `uniform(index)`.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD float normal(int64_t index) const {
    const detail::Threefry drawn(seed_, ~static_cast<uint64_t>(index));
    const float radius = opwright::sqrt(-2 * opwright::log(1 - detail::unit_fraction(drawn.first)));
    return radius * opwright::cos(6.2831853F * detail::unit_fraction(drawn.second));
  }

 private:
  const int32_t* seed_ = nullptr;
};

OPWRIGHT_END_NAMESPACE
