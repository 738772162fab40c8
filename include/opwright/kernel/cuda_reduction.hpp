// Reduces the columns of a table of terms on all blocks of a GPU. Empty unless a compiler for GPUs
// reads it.
//
// Each launch folds the table to fewer rows, until one is left. How it does depends only on the
// table's sizes, so each run gives the same bits.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>

#include <opwright/kernel/cuda_grid.hpp>
#include <opwright/kernel/long_sums.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A thread combines every `kept`-th row of its column, so that adjacent threads take adjacent
/// terms.
template <class Reduction>
struct Fold {
  using Value = typename Reduction::Value;

  OPWRIGHT_HD void operator()(int64_t row, int64_t column) const {
    const auto term = [&](int64_t i) {
      return from != nullptr ? from[i * reduction.columns + column] : reduction.term(i, column);
    };
    const auto of_block = [&](int64_t i, int64_t end) {
      Value total = term(i);
      while ((i += kept) < end) total = reduction.combine(total, term(i));
      return total;
    };
    const auto total =
        reduce_blocks<Value>(row, rows, kTermsInBlock * kept, of_block, reduction.combine);
    if (kept == 1) return reduction.finish(column, total);
    to[row * reduction.columns + column] = total;
  }

  Reduction reduction;
  const Value* from;  // Null for the first fold, which computes its terms.
  int64_t rows;
  Value* to;
  int64_t kept;
};

/// The table has rows.
template <class Context, class Reduction>
void launch_cuda_reduction(const Context& ctx, const Reduction& reduction) {
  using Value = typename Reduction::Value;
  constexpr int64_t kEnoughThreads = 1U << 18U;
  constexpr int64_t kTermsPerThread = 64;
  Fold<Reduction> fold{reduction, nullptr, reduction.rows, nullptr, 0};
  for (; fold.kept != 1; fold.from = fold.to, fold.rows = fold.kept) {
    fold.kept =
        min(parts_in(fold.rows, kTermsPerThread), parts_in(kEnoughThreads, reduction.columns));
    if (fold.kept > 1) fold.to = ctx.template scratch<Value>(fold.kept * reduction.columns);
    ctx.parallel_for({fold.kept, reduction.columns}, fold);
  }
}

OPWRIGHT_END_DETAIL
#endif
