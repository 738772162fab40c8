// Estimates the length of a kernel's rows from the sizes of its views.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/abi.h>
#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// On a GPU, the length decides the order of a sum. So the number of rows must not change it.
struct RowLength {
  /// The most that any view has for each row, among those whose first sizes multiply to `rows`.
  /// That leaves out weights. It is 0 if there is none.
  int64_t for_rows(int64_t rows) const {
    int64_t longest = 0;
    for (size_t k = 0; k < count; ++k) {
      if (values[k].present == 0 || values[k].count / rows <= longest) continue;
      int64_t leading = 1;
      for (size_t d = 0; d < ranks[k]; ++d) {
        leading *= values[k].sizes[d];
        if (leading == rows) longest = values[k].count / rows;
      }
    }
    return longest;
  }

  // For each parameter. One that is no single view has the rank 0.
  const opwright_value* values;
  const size_t* ranks;
  size_t count;
};

OPWRIGHT_END_DETAIL
