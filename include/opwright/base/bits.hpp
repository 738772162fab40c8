// Numbers as their bits, on both devices.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The unsigned integer of the same size.
template <class T>
using BitsOf = std::conditional_t<
    sizeof(T) == 1, uint8_t,
    std::conditional_t<sizeof(T) == 2, uint16_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t, unsigned long long>>>;

/// std::bit_cast, also for device code.
template <class To, class From>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// `condition ? a : b`, without a branch. GCC moves arithmetic into the arms of a `?:`, and then
/// cannot vectorise it, since it might trap.
template <class T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD T select(bool condition, T a, T b) {
#if defined(__clang__) || defined(OPWRIGHT_DETAIL_DEVICE_PASS)
  return condition ? a : b;
#else
  using Bits = BitsOf<T>;
  const auto mask = static_cast<Bits>(Bits{0} - condition);
  return bit_cast<T>(static_cast<Bits>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask)));
#endif
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
