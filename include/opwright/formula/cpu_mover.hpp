// Moves elements between a formula's tensors and the buffers that a CPU's loops work in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <opwright/formula/params.hpp>
#include <opwright/formula/results.hpp>
#include <opwright/kernel/cpu_lanes.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr size_t kMostNestedTensors = 2 * kMostFormulaInputs + kMostFormulaResults;

/// GCC 12 cannot vectorise the load of a bool, but it can that of a byte.
template <class T>
using Loaded = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
OPWRIGHT_DETAIL_FLAT void copy_elements(void* to, int64_t to_stride, const void* from,
                                        int64_t from_stride, int64_t count) {
  auto* const target = static_cast<To*>(to);
  const auto* const source = static_cast<const From*>(from);
  if (to_stride != 1 || (from_stride != 1 && from_stride != 0)) {
    for (int64_t j = 0; j < count; ++j)
      target[j * to_stride] = static_cast<To>(source[j * from_stride]);
  } else if (from_stride == 0) {
    const auto value = static_cast<To>(*source);
    for (int64_t j = 0; j < count; ++j) target[j] = value;
  } else if constexpr (std::is_same_v<To, From>) {
    std::memcpy(to, from, static_cast<size_t>(count) * sizeof(To));
  } else {
    each_in_lanes(0, count, [=](int64_t j) { target[j] = static_cast<To>(source[j]); });
  }
}

/// The terms are adjacent. With a stride of 0, all go to one sum.
template <class Sum, class Term>
OPWRIGHT_DETAIL_FLAT void add_elements(void* to, int64_t to_stride, const void* from,
                                       int64_t /*from_stride*/, int64_t count) {
  auto* const sums = static_cast<Sum*>(to);
  const auto term = [=](int64_t j) { return static_cast<const Term*>(from)[j]; };
  if (to_stride == 0) {
    *sums += reduce_in_lanes<Term>(0, count, term, Plus());
  } else if (to_stride == 1) {
    each_in_lanes(0, count, [&](int64_t j) { sums[j] += term(j); });
  } else {
    for (int64_t j = 0; j < count; ++j) sums[j * to_stride] += term(j);
  }
}

/// Fills the buffer of an input, or empties that of a result. No loop around it needs its types.
struct Mover {
  /// Strides are in elements.
  using Move = void (*)(void* to, int64_t to_stride, const void* from, int64_t from_stride,
                        int64_t count);

  template <class To, class From>
  static Move copy() {
    if constexpr (std::is_same_v<To, From>) {
      return &copy_elements<To, From>;
    } else {
      return Clones<&copy_elements<To, From>>::widest_exact();
    }
  }

  template <class Sum, class Term>
  static Move add() {
    return Clones<&add_elements<Sum, Term>>::widest_exact();
  }

  template <class Stored, class Buffered>
  static Mover for_input() {
    return {copy<Buffered, Stored>(), sizeof(Stored), sizeof(Buffered),
            std::is_same_v<Stored, Buffered>};
  }

  template <class Stored, class Buffered>
  static Mover for_result() {
    return {copy<Stored, Buffered>(), sizeof(Stored), sizeof(Buffered),
            std::is_same_v<Stored, Buffered>};
  }

  /// For a gradient that is a sum. Its place in the loops is taken by doubles.
  template <class Term>
  static Mover for_terms() {
    return {add<double, Term>(), sizeof(double), sizeof(Term), false};
  }

  void* stored(void* first, int64_t offset) const {
    return static_cast<std::byte*>(first) + offset * stored_bytes;
  }

  void* buffered(void* first, int64_t offset) const {
    return static_cast<std::byte*>(first) + offset * buffered_bytes;
  }

  Move move;
  int64_t stored_bytes;
  int64_t buffered_bytes;
  bool is_direct;  // Adjacent elements need no buffer.
};

OPWRIGHT_END_DETAIL
