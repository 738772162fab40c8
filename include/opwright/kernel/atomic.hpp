// An atomic addition for every device and element type.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/base/bits.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
template <class T>
__device__ void cuda_atomic_add(T* target, T value) {
  using Bits = BitsOf<T>;
  if constexpr (std::is_floating_point_v<T>) {
    atomicAdd(target, value);
  } else if constexpr (sizeof(T) >= 4) {
    atomicAdd(reinterpret_cast<Bits*>(target), static_cast<Bits>(value));
  } else {
    // A narrow element is swapped inside the aligned word that holds it.
    const uint32_t place = reinterpret_cast<uintptr_t>(target) & 3U;
    auto* word = reinterpret_cast<uint32_t*>(reinterpret_cast<uint8_t*>(target) - place);
    const uint32_t shift = place * 8;
    const uint32_t mask = ((1U << 8 * sizeof(T)) - 1) << shift;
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
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  detail::cuda_atomic_add(&target, value);
#else
  T seen = detail::load_shared(target);
  while (!detail::replace_shared(target, seen, static_cast<T>(seen + value))) {
  }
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
