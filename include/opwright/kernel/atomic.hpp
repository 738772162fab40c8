// An atomic addition for every device and element type.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/base/bits.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

#ifdef __CUDACC__
template <class T>
__device__ void cuda_atomic_add(T* target, T value) {
  using Bits = BitsOf<T>;
  if constexpr (std::is_floating_point_v<T>) {
    atomicAdd(target, value);
  } else if constexpr (sizeof(T) >= 4) {
    atomicAdd(reinterpret_cast<Bits*>(target), static_cast<Bits>(value));
  } else if constexpr (sizeof(T) == 2) {
    auto* bits = reinterpret_cast<Bits*>(target);
    for (Bits seen = *bits;;) {
      const auto sum = static_cast<T>(bit_cast<T>(seen) + value);
      const Bits found = atomicCAS(bits, seen, bit_cast<Bits>(sum));
      if (found == seen) return;
      seen = found;
    }
  } else {
    // A byte is swapped inside the aligned word that holds it.
    const uint32_t place = reinterpret_cast<uintptr_t>(target) & 3U;
    auto* word = reinterpret_cast<uint32_t*>(reinterpret_cast<Bits*>(target) - place);
    const uint32_t shift = place * 8;
    const uint32_t mask = 0xFFU << shift;
    for (uint32_t seen = *word;;) {
      const auto sum = static_cast<T>(bit_cast<T>(static_cast<Bits>(seen >> shift)) + value);
      const uint32_t wanted = (seen & ~mask) | uint32_t{bit_cast<Bits>(sum)} << shift;
      const uint32_t found = atomicCAS(word, seen, wanted);
      if (found == seen) return;
      seen = found;
    }
  }
}
#endif

}  // namespace detail

/// Adds `value` to `target`, which other threads may add to at the same time. The order of the
/// additions varies, so a floating-point sum can differ in its last bits from run to run.
template <class T>
OPWRIGHT_HD void atomic_add(T& target, std::type_identity_t<T> value) {
#ifdef __CUDA_ARCH__
  detail::cuda_atomic_add(&target, value);
#else
  T seen;
  __atomic_load(&target, &seen, __ATOMIC_RELAXED);
  T sum;
  do {
    sum = static_cast<T>(seen + value);
  } while (
      !__atomic_compare_exchange(&target, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
}

/// Likewise. Each part is added on its own.
template <class Real>
OPWRIGHT_HD void atomic_add(complex<Real>& target, std::type_identity_t<complex<Real>> value) {
  Real* parts = reinterpret_cast<Real*>(&target);
  opwright::atomic_add(parts[0], value.real());
  opwright::atomic_add(parts[1], value.imag());
}

OPWRIGHT_END_NAMESPACE
