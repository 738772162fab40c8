// Atomic updates for every device.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/base/bits.hpp>
#include <opwright/kernel/combine.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
/// Swaps the aligned word that holds the element, until no other thread has come between.
template <class T, class Combine>
__device__ T cuda_swap_combined(T* target, T value, Combine combine) {
  using Bits = BitsOf<T>;
  using Word = std::conditional_t<sizeof(T) == 8, Bits, uint32_t>;
  const uint32_t place = reinterpret_cast<uintptr_t>(target) % sizeof(Word);
  auto* word = reinterpret_cast<Word*>(reinterpret_cast<uint8_t*>(target) - place);
  const uint32_t shift = place * 8;
  const Word mask = Word{static_cast<Bits>(~Bits{0})} << shift;
  for (Word seen = *word;;) {
    const T old = bit_cast<T>(static_cast<Bits>(seen >> shift));
    const Word own = bit_cast<Bits>(static_cast<T>(combine(old, value)));
    const Word found = atomicCAS(word, seen, (seen & ~mask) | own << shift);
    if (found == seen) return old;
    seen = found;
  }
}

/// With one instruction, where there is one.
template <class T, class Combine>
__device__ T cuda_update(T* target, T value, Combine combine) {
  constexpr bool kAdds = std::is_same_v<Combine, Plus>;
  if constexpr (kAdds && std::is_floating_point_v<T>) {
    return atomicAdd(target, value);
  } else if constexpr (kAdds && sizeof(T) >= 4) {
    return static_cast<T>(
        atomicAdd(reinterpret_cast<BitsOf<T>*>(target), static_cast<BitsOf<T>>(value)));
  } else if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, uint32_t>) {
    return std::is_same_v<Combine, Larger> ? atomicMax(target, value) : atomicMin(target, value);
  } else {
    return cuda_swap_combined(target, value, combine);
  }
}
#endif

template <class T, class Combine>
T cpu_update(T& target, T value, Combine combine) {
  T seen = load_shared(target);
  while (!replace_shared(target, seen, static_cast<T>(combine(seen, value)))) {
  }
  return seen;
}

/// Gives the old value.
template <class T, class Combine>
OPWRIGHT_HD T update_atomically(T& target, T value, Combine combine) {
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
  OPWRIGHT_DETAIL_ON_DEVICE(return cuda_update(&target, value, combine),
                                   return cpu_update(target, value, combine));
#else
  return cpu_update(target, value, combine);
#endif
}

/// Each part is atomic by itself.
template <class Real>
OPWRIGHT_HD complex<Real> update_atomically(complex<Real>& target, complex<Real> value, Plus add) {
  Real* parts = reinterpret_cast<Real*>(&target);
  return {update_atomically(parts[0], value.real(), add),
          update_atomically(parts[1], value.imag(), add)};
}

// An old value and a sum of floats depend on the order of the threads, so a host that must repeat
// its results asks beforehand whether a kernel has atomics. C++ cannot tell that of one function,
// but it can of a file: each call instantiates a variable, whose initialiser sets two flags.

namespace {
struct ThisFile;
}
struct ThisBinary;

template <class Scope>
inline bool has_atomics = false;

template <class File>
inline const bool kNotesAtomics = has_atomics<File> = has_atomics<ThisBinary> = true;

/// Whether this thread has used a user's atomic, since someone last cleared it.
inline constinit thread_local int32_t has_used_atomics = 0;

template <class File, class T, class Combine>
OPWRIGHT_HD T update_and_note(T& target, T value, Combine combine) {
#ifndef OPWRIGHT_DETAIL_DEVICE_PASS
  static_cast<void>(&kNotesAtomics<File>);
  has_used_atomics = 1;
#endif
  return update_atomically(target, value, combine);
}

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// Adds `value` to `target`, which other threads may change at the same time, and gives the old
/// value. Their order varies from run to run, and with it the last bits of a sum of floats.
///
///     const int64_t slot = ow::atomic_add(count(), 1);
///
/// For a sum into a tensor, the option `summed` is faster and more exact.
template <class T, class File = detail::ThisFile>
OPWRIGHT_HD T atomic_add(T& target, std::type_identity_t<T> value) {
  static_assert(!detail::NarrowFloat<T>,
                "opwright: atomic_add would round this narrow float after each term, and so lose "
                "most of a long sum. Declare the tensor as in Out<T, \"n\", ow::summed>, and write "
                "out[i] += value");
  return detail::update_and_note<File>(target, value, detail::Plus());
}

/// Sets `target` to `ow::max(target, value)` atomically, and gives the old value.
template <detail::Number T, class File = detail::ThisFile>
OPWRIGHT_HD T atomic_max(T& target, std::type_identity_t<T> value) {
  return detail::update_and_note<File>(target, value, detail::Larger());
}

/// Sets `target` to `ow::min(target, value)` atomically, and gives the old value.
template <detail::Number T, class File = detail::ThisFile>
OPWRIGHT_HD T atomic_min(T& target, std::type_identity_t<T> value) {
  return detail::update_and_note<File>(target, value, detail::Smaller());
}

OPWRIGHT_END_NAMESPACE
