// Reduces the columns of a table of terms on all threads of the CPU.
//
// The rows are halved again and again, and neighbouring halves combined. That tree depends only on
// the table's sizes, so any number of threads gives the same bits, and long sums lose no terms.
#pragma once

#include <cstdint>

#include <opwright/kernel/cpu_lanes.hpp>
#include <opwright/kernel/cpu_loop.hpp>
#include <opwright/kernel/grid.hpp>

OPWRIGHT_BEGIN_DETAIL

/// `Reduction` is one of reduction.hpp.
template <class Reduction>
class CpuReduction {
  using Value = typename Reduction::Value;

  // With fewer columns than fill a vector, the vectors run down each column.
  static constexpr int64_t kFewestAcross = kShortBlock;
  static constexpr int64_t kRowsDown = 4096;
  static constexpr int64_t kRowsAcross = 32;
  static constexpr int64_t kStrip = Reduction::kIsWhole ? 1 : sizeof(Value) <= 16 ? 256 : kBlock;
  static constexpr int64_t kEnoughTasks = 128;

  using Totals = LaneValues<Value, kStrip>;

  /// Some rows of a strip of columns.
  struct Part {
    int64_t first, last;
    int64_t column, width;

    Part half(bool is_second) const {
      const int64_t middle = first + parts_in((last - first) / 2, kBlock) * kBlock;
      return {is_second ? middle : first, is_second ? last : middle, column, width};
    }
  };

  using Leaf = void (*)(const Reduction& reduction, Part part, Totals& totals);

 public:
  /// The table has rows. A thread gets about `grain` terms or more.
  template <class Context>
  static void run(const Context& ctx, const opwright_host& host, const Reduction& reduction,
                  int64_t grain) {
    CpuReduction self(reduction);
    const int64_t terms = reduction.rows * reduction.columns;
    const int64_t wanted = min(terms / grain, kEnoughTasks);
    while (self.pieces_ * self.strips_ < wanted &&
           reduction.rows / self.pieces_ > self.leaf_rows_ * 4)
      self.pieces_ *= 2;
    if (self.pieces_ > 1)
      self.of_pieces_ = ctx.template scratch<Value>(self.pieces_ * reduction.columns);
    const int64_t tasks = self.pieces_ * self.strips_;
    CpuLoop::run(host, tasks, parts_in(tasks, max(wanted, 1)), &run_tasks, &self);
    if (self.pieces_ > 1) self.join_pieces();
  }

 private:
  explicit CpuReduction(const Reduction& reduction)
      : reduction_(reduction), strips_(parts_in(reduction.columns, kStrip)) {
    if constexpr (!Reduction::kIsWhole) {
      if (reduction.columns < kFewestAcross) return;
      leaf_ = Clones<&leaf_across>::widest();
      leaf_rows_ = kRowsAcross;
    }
  }

  OPWRIGHT_DETAIL_FLAT static void leaf_down(const Reduction& shared, Part part, Totals& totals) {
    LocalCopy<Reduction> reduction = shared;
    for (int64_t k = 0; k < part.width; ++k) {
      const auto term = [&](int64_t i)
                            OPWRIGHT_DETAIL_THIN { return reduction.term(i, part.column + k); };
      totals.set(k, reduce_in_lanes<Value>(part.first, part.last, term, reduction.combine));
    }
  }

  OPWRIGHT_DETAIL_FLAT static void leaf_across(const Reduction& shared, Part part, Totals& totals) {
    LocalCopy<Reduction> reduction = shared;
    const auto term = [&](int64_t i, int64_t k)
                          OPWRIGHT_DETAIL_THIN { return reduction.term(i, part.column + k); };
    each_in_lanes(0, part.width,
                  [&](int64_t k) OPWRIGHT_DETAIL_THIN { totals.set(k, term(part.first, k)); });
    for (int64_t i = part.first + 1; i < part.last; ++i) {
      each_in_lanes(0, part.width, [&](int64_t k) OPWRIGHT_DETAIL_THIN {
        totals.set(k, reduction.combine(totals[k], term(i, k)));
      });
    }
  }

  void reduce(Part part, Totals& totals) const {
    if (part.last - part.first <= leaf_rows_) return leaf_(reduction_, part, totals);
    Totals later;
    reduce(part.half(false), totals);
    reduce(part.half(true), later);
    for (int64_t k = 0; k < part.width; ++k) totals.set(k, reduction_.combine(totals[k], later[k]));
  }

  static void run_tasks(const void* shared, int64_t begin, int64_t end) {
    const auto& self = *static_cast<const CpuReduction*>(shared);
    for (int64_t task = begin; task < end; ++task) {
      self.run_task(task / self.strips_, task % self.strips_ * kStrip);
    }
  }

  /// The bits of `piece` lead down the tree to its rows.
  void run_task(int64_t piece, int64_t column) const {
    Part part{0, reduction_.rows, column, min(reduction_.columns - column, kStrip)};
    for (int64_t bit = pieces_ / 2; bit > 0; bit /= 2) part = part.half(piece / bit % 2 != 0);
    Totals totals;
    reduce(part, totals);
    for (int64_t k = 0; k < part.width; ++k) {
      if (pieces_ == 1) {
        reduction_.finish(column + k, totals[k]);
      } else {
        of_piece(piece)[column + k] = totals[k];
      }
    }
  }

  void join_pieces() const {
    for (int64_t step = 1; step < pieces_; step *= 2) {
      for (int64_t piece = 0; piece < pieces_; piece += 2 * step) {
        Value* const earlier = of_piece(piece);
        const Value* const later = of_piece(piece + step);
        for (int64_t j = 0; j < reduction_.columns; ++j) {
          earlier[j] = reduction_.combine(earlier[j], later[j]);
        }
      }
    }
    for (int64_t j = 0; j < reduction_.columns; ++j) reduction_.finish(j, of_piece(0)[j]);
  }

  Value* of_piece(int64_t piece) const { return of_pieces_ + piece * reduction_.columns; }

  const Reduction& reduction_;
  int64_t strips_;
  Leaf leaf_ = Clones<&leaf_down>::widest();
  int64_t leaf_rows_ = kRowsDown;
  int64_t pieces_ = 1;  // Of the rows. It is a power of two.
  Value* of_pieces_ = nullptr;
};

OPWRIGHT_END_DETAIL
