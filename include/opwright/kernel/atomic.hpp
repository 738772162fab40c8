// An atomic addition for every device.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/base/bits.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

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

template <class T>
OPWRIGHT_HD void add_atomically(T& target, T value) {
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  cuda_atomic_add(&target, value);
#else
  T seen = load_shared(target);
  while (!replace_shared(target, seen, static_cast<T>(seen + value))) {
  }
#endif
}

template <class Real>
OPWRIGHT_HD void add_atomically(complex<Real>& target, complex<Real> value) {
  Real* parts = reinterpret_cast<Real*>(&target);
  add_atomically(parts[0], value.real());
  add_atomically(parts[1], value.imag());
}

// A sum of floats depends on the order of its terms, so a host that must repeat its results asks
// beforehand whether a kernel adds any atomically. C++ cannot tell that of one function, but it can
// of a file: a call of `atomic_add` instantiates a variable, whose initialiser sets two flags.

namespace {
struct ThisFile;
}
struct ThisBinary;

template <class Scope>
inline bool has_atomic_floats = false;

template <class File>
inline const bool kNotesAtomicFloats = has_atomic_floats<File> = has_atomic_floats<ThisBinary> =
    true;

/// Whether this thread has added floats with `atomic_add`, since someone last cleared it.
inline constinit thread_local int32_t has_added_floats = 0;

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// Adds `value` to `target`, which other threads may add to at the same time. The order of the
/// additions varies, so a floating-point sum can differ in its last bits from run to run.
///
/// For a sum into a tensor, the option `summed` is faster and more exact.
template <class T, class File = detail::ThisFile>
OPWRIGHT_HD void atomic_add(T& target, std::type_identity_t<T> value) {
  static_assert(!detail::NarrowFloat<T>,
                "opwright: atomic_add would round this narrow float after each term, and so lose "
                "most of a long sum. Declare the tensor as in Out<T, \"n\", ow::summed>, and write "
                "out[i] += value");
#ifndef OPWRIGHT_DETAIL_DEVICE_PASS
  if constexpr (!std::is_integral_v<T>) {
    static_cast<void>(&detail::kNotesAtomicFloats<File>);
    detail::has_added_floats = 1;
  }
#endif
  detail::add_atomically(target, value);
}

OPWRIGHT_END_NAMESPACE
