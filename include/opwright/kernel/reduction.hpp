// `ctx.parallel_reduce`: a table of terms, whose columns are each combined and written.
#pragma once

#include <cstdint>

#include <opwright/kernel/combine.hpp>
#include <opwright/kernel/cpu_reduction.hpp>
#include <opwright/kernel/cuda_reduction.hpp>

OPWRIGHT_BEGIN_DETAIL

/// If `IsWhole`, there is one column, and the user's functions take no index for it.
template <bool IsWhole, class Total, class Function, class Combine, class Write>
struct Reduction {
  using Value = Total;
  static constexpr bool kIsWhole = IsWhole;

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Value term(int64_t row, [[maybe_unused]] int64_t column) const {
    if constexpr (IsWhole) {
      return static_cast<Value>(function(row));
    } else {
      return static_cast<Value>(function(row, column));
    }
  }

  OPWRIGHT_HD void finish(int64_t column, const Value& of_terms) const {
    hand_over(column, combine(start, of_terms));
  }

  /// Finishes a column that has no terms.
  OPWRIGHT_HD void operator()(int64_t column) const { hand_over(column, start); }

  OPWRIGHT_HD void hand_over([[maybe_unused]] int64_t column, const Value& total) const {
    if constexpr (IsWhole) {
      write(total);
    } else {
      write(column, total);
    }
  }

  int64_t rows;
  int64_t columns;
  Value start;
  Function function;
  Combine combine;
  Write write;
};

OPWRIGHT_END_DETAIL
