// The indices of a loop over several dimensions.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Four sizes or indices. A loop over fewer has only the last ones.
struct Grid {
  template <size_t Rank>
  static Grid of(const int64_t (&sizes)[Rank]) {  // NOLINT(modernize-avoid-c-arrays)
    static_assert(Rank <= 4, "opwright: a loop has at most four dimensions. Multiply some");
    const auto last = [&](size_t back) { return back <= Rank ? sizes[Rank - back] : 1; };
    return {last(4), last(3), last(2), last(1)};
  }

  /// How many indices it has.
  int64_t count() const {
    if (w <= 0 || z <= 0 || y <= 0 || x <= 0) return 0;
    int64_t product = w;
    for (const int64_t size : {z, y, x}) {
      if (product_overflows(product, size, product)) fail({"a loop has 2^63 indices or more"});
    }
    return product;
  }

  /// Calls `body` with its last `Rank` indices.
  template <size_t Rank, class Body>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void pass_to(const Body& body) const {
    if constexpr (Rank == 4 && requires { body(w, z, y, x); }) {
      body(w, z, y, x);
    } else if constexpr (Rank == 3 && requires { body(z, y, x); }) {
      body(z, y, x);
    } else if constexpr (Rank == 2 && requires { body(y, x); }) {
      body(y, x);
    } else if constexpr (Rank == 1 && requires { body(x); }) {
      body(x);
    } else {
      static_assert(Rank > 4, "opwright: the body of a loop takes one index for each of its sizes");
    }
  }

  int64_t w, z, y, x;
};

/// How many parts of `part` cover `size`, which is positive.
constexpr int64_t parts_in(int64_t size, int64_t part) { return (size - 1) / part + 1; }

/// Where a piece starts, if `count` is cut into `pieces` that are as equal as they can be.
constexpr int64_t start_of_piece(int64_t piece, int64_t pieces, int64_t count) {
  const int64_t longer = count % pieces;
  return piece * (count / pieces) + (piece < longer ? piece : longer);
}

OPWRIGHT_END_DETAIL
