// The loops of a rowwise formula on a CPU: one for each pass over some rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <opwright/formula/cpu_mover.hpp>
#include <opwright/formula/steps.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// This many reductions get loops of their own. Later ones share one, which computes all terms.
inline constexpr int kOwnPasses = 3;

/// What a pass reads a tensor as. A narrow float is converted once, before the first.
template <class View, class T = typename View::value_type>
using Staged = std::conditional_t<NarrowFloat<T>, float, Loaded<T>>;

/// Rows whose elements are adjacent, and can be read up to `kBlock` if they are fewer.
struct Tile {
  void* data[kMostNestedTensors];
  int64_t steps[kMostNestedTensors];  // From one row to the next, in elements.
  void* kept;                         // KeptValues::kMost rows of `width` for each row.
  int64_t width;
  int64_t rows;
  KnownRow* known;
};

/// Some columns of a tile.
struct Segment {
  int64_t first;
  int64_t count;
};

/// What a pass finds in a segment of one row.
struct Finding {
  RowTotal<double> total;
  Reducer reducer;
  bool is_reached;  // A branch on an earlier reduction can pass this one by.
};

using ReducingPass = void (*)(const void* formula, const Tile& tile, Segment segment, int reduction,
                              Finding* findings);
using LastPass = void (*)(const void* formula, const Tile& tile, Segment segment);

/// Calls `visit(j, lane)` in whole blocks, so that one loop serves any length. If that is ragged,
/// only the first lanes of the first block count, and `keep_lanes(count)` follows it.
template <class Visit, class KeepLanes>
OPWRIGHT_DETAIL_FLAT void visit_segment(Segment segment, const Visit& visit,
                                        const KeepLanes& keep_lanes) {
  int64_t counting = (segment.count - 1) % kBlock + 1;
  int64_t j = segment.first;
  do {
    asm volatile("");  // As in `visit_blocks`.
    OPWRIGHT_DETAIL_INDEPENDENT
    for (int64_t lane = 0; lane < kBlock; ++lane) visit(j + lane, lane);
    if (counting < kBlock) [[unlikely]]
      keep_lanes(static_cast<int32_t>(counting));
    j += std::exchange(counting, kBlock);
  } while (j < segment.first + segment.count);
}

template <class Step, class = typename Step::Inputs, class = typename Step::Results,
          class = PlacesIn<typename Step::Inputs>, class = PlacesIn<typename Step::Results>>
class CpuPasses;

template <class Step, class... Ins, class... Outs, size_t... In, size_t... Out>
class CpuPasses<Step, TypeList<Ins...>, TypeList<Outs...>, std::index_sequence<In...>,
                std::index_sequence<Out...>> {
  using Formula = typename Step::Formula;
  using Acc = typename Step::Acc;
  using Total = RowTotal<Acc>;
  static constexpr Goal kGoal = Step::kGoal;

 public:
  static ReducingPass reducing(int reduction) {
    // Forward mode is too rare to pay for as many loops in compile time.
    if constexpr (kGoal == Goal::tangent) {
      return ClonesOf<0, /*IsShared=*/true>::widest_exact();
    } else {
      static_assert(kOwnPasses == 3);
      switch (reduction) {
        case 0: return ClonesOf<0>::widest();
        case 1: return ClonesOf<1>::widest();
        case 2: return ClonesOf<2>::widest();
        default: return ClonesOf<kOwnPasses, /*IsShared=*/true>::widest_exact();
      }
    }
  }

  static LastPass last() {
    if constexpr (kGoal == Goal::tangent) {
      return Clones<&finish>::widest_exact();
    } else {
      return Clones<&finish>::widest();
    }
  }

 private:
  /// One row of a tile.
  class Row {
   public:
    OPWRIGHT_DETAIL_FLAT Row(const void* formula, const Tile& tile, int64_t r, int wanted)
        : formula_(*static_cast<const Formula*>(formula)),
          known_(tile.known[r]),
          inputs_{{static_cast<const Staged<Ins>*>(tile.data[In]) + r * tile.steps[In]}...},
          kept_(static_cast<Acc*>(tile.kept) + r * KeptValues::kMost * tile.width),
          width_(tile.width),
          wanted_(wanted) {
      const Pass survey = formula_.survey(known_, wanted);
      reductions_ = survey.reductions();
      reducer_ = survey.reducer();
    }

    OPWRIGHT_DETAIL_FLAT bool is_reached() const { return wanted_ < reductions_; }
    OPWRIGHT_DETAIL_FLAT Reducer reducer() const { return reducer_; }

    OPWRIGHT_DETAIL_FLAT RowTerm term(int64_t j, int storing) const {
      return Step::term(formula_, elements(j), pass(j, storing));
    }

    OPWRIGHT_DETAIL_FLAT void run(int64_t j, Acc* out) const {
      Step::run(formula_, elements(j), pass(j, -1), out);
    }

   private:
    OPWRIGHT_DETAIL_FLAT auto elements(int64_t j) const {
      return tupled(item<In>(inputs_)[Ins::kIsPerRow ? 0 : j]...);
    }

    OPWRIGHT_DETAIL_FLAT Pass pass(int64_t j, int storing) const {
      const int passes = storing >= 0 ? storing + 1 : min(reductions_, kOwnPasses);
      return Formula::start(known_, kGoal, wanted_, {kept_ + j, width_, passes, storing});
    }

    Formula formula_;
#ifdef __clang__
    KnownRow known_;  // Through a reference, it would be read again inside the loops.
#else
    const KnownRow& known_;  // A copy would be made whole, for each row.
#endif
    Tuple<const Staged<Ins>*...> inputs_;
    Acc* kept_;
    int64_t width_;
    int wanted_;
    int reductions_;
    Reducer reducer_;
  };

  /// For the reduction `First`, or if it is shared for any from that on.
  template <int First, bool IsShared = false>
  OPWRIGHT_DETAIL_FLAT static void reduce(const void* formula, const Tile& tile, Segment segment,
                                          int reduction, Finding* findings) {
    constexpr int kStoring = kGoal == Goal::value && !IsShared ? First : -1;
    for (int64_t r = 0; r < tile.rows; ++r) {
      const Row row(formula, tile, r, IsShared && reduction > First ? reduction : First);
      findings[r].is_reached = row.is_reached();
      if (!row.is_reached()) continue;
      const Reducer reducer = row.reducer();
      const Acc empty = Total::empty(kGoal, reducer).value;
      const auto join = [&](Acc a, Acc b) { return Total::join(a, b, kGoal, reducer); };
      const bool has_ties = counts_ties(kGoal, reducer);
      LaneArray<Acc, kBlock> values;
      LaneArray<Acc, kBlock> ties;
      for (int64_t lane = 0; lane < kBlock; ++lane) {
        // GCC would clear an array of plain zeros with a slow instruction.
        values.set(lane, empty == 0 ? -empty : empty);
        ties.set(lane, -Acc(0));
      }
      const auto add = [&](int64_t j, int64_t lane) {
        const RowTerm term = row.term(j, kStoring);
        values.set(lane, join(values[lane], static_cast<Acc>(term.value)));
        if (has_ties) ties.set(lane, ties[lane] + static_cast<Acc>(term.ties));
      };
      visit_segment(segment, add, [&](int32_t count) {
        for (int32_t lane = 0; lane < kBlock; ++lane) {
          values.set(lane, select(lane < count, values[lane], empty));
          if (has_ties) ties.set(lane, select(lane < count, ties[lane], Acc(0)));
        }
      });
      fold_lanes<kBlock / 2, 1>(values, join);
      if (has_ties) fold_lanes<kBlock / 2, 1>(ties, Plus());
      findings[r] = {{values[0], has_ties ? ties[0] : 0}, reducer, true};
    }
  }

  template <int First, bool IsShared = false>
  using ClonesOf = Clones<static_cast<ReducingPass>(&reduce<First, IsShared>)>;

  OPWRIGHT_DETAIL_FLAT static void finish(const void* formula, const Tile& tile, Segment segment) {
    for (int64_t r = 0; r < tile.rows; ++r) {
      finish_row(Row(formula, tile, r, Pass::kLast), segment,
                 static_cast<Acc*>(tile.data[Step::kInputs + Out]) +
                     r * tile.steps[Step::kInputs + Out]...);
    }
  }

  OPWRIGHT_DETAIL_FLAT static void finish_row(
      const Row& row, Segment segment, std::conditional_t<true, Acc, Outs>* __restrict... result) {
    if constexpr ((Outs::kIsPerRow || ...)) {
      Acc out[sizeof...(Outs)];
      row.run(segment.first, out);
      ((Outs::kIsPerRow && segment.first == 0 ? void(*result = out[Out]) : void()), ...);
    }
    if constexpr (!(Outs::kIsPerRow && ...)) {
      const auto store = [&](int64_t j, int64_t /*lane*/) {
        Acc out[sizeof...(Outs)];
        row.run(j, out);
        ((Outs::kIsPerRow ? void() : void(result[j] = out[Out])), ...);
      };
      visit_segment(segment, store, [](int32_t /*count*/) {});
    }
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
