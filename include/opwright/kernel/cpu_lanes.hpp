// A range of one row, in the vector lanes of one CPU thread.
//
// A range is whole blocks, then short ones, then a few single elements. Each of the three is one
// copy of the user's lambda, and that is what a file pays for in compile time.
#pragma once

#include <cstdint>

#include <opwright/kernel/combine.hpp>
#include <opwright/kernel/lane_values.hpp>
#include <opwright/kernel/vectors.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr int64_t kShortBlock = 8;

/// Calls `visit(j, lane)` for the blocks of `Width` from `j` on, and moves `j` behind them.
template <int64_t Width, class Visit>
OPWRIGHT_DETAIL_FLAT void visit_blocks(int64_t& j, int64_t end, const Visit& visit) {
  OPWRIGHT_DETAIL_ROLLED
  for (; end - j >= Width; j += Width) {
    // No instruction, but the optimiser then makes no further copies of this outer loop.
    asm volatile("");
    OPWRIGHT_DETAIL_INDEPENDENT
    OPWRIGHT_DETAIL_ROLLED
    for (int64_t lane = 0; lane < Width; ++lane) visit(j + lane, lane);
  }
}

template <class Function>
OPWRIGHT_DETAIL_FLAT void each_in_lanes(int64_t j, int64_t end, const Function& f) {
  const auto visit = [&](int64_t at, int64_t /*lane*/) OPWRIGHT_DETAIL_THIN { f(at); };
  visit_blocks<kBlock>(j, end, visit);
  visit_blocks<kShortBlock>(j, end, visit);
  visit_blocks<1>(j, end, visit);
}

/// Combines `2 * Half` lanes into the first `Left`.
template <int64_t Half, int64_t Left, class Lanes, class Combine>
OPWRIGHT_DETAIL_FLAT void fold_lanes(Lanes& lanes, const Combine& combine) {
  OPWRIGHT_DETAIL_ROLLED
  for (int64_t k = 0; k < Half; ++k) lanes.set(k, combine(lanes[k], lanes[k + Half]));
  if constexpr (Half > Left) fold_lanes<Half / 2, Left>(lanes, combine);
}

/// Combines `f(j)` from `j` to `end`, which is later. Each lane keeps a result of its own.
template <class Value, class Function, class Combine>
OPWRIGHT_DETAIL_FLAT Value reduce_in_lanes(int64_t j, int64_t end, const Function& f,
                                           const Combine& combine) {
  const auto term = [&](int64_t at) OPWRIGHT_DETAIL_THIN { return static_cast<Value>(f(at)); };
  Value total;
  if (HasNeutral<Combine, Value> || end - j >= kBlock) {
    LaneValues<Value, kBlock> lanes;
    if constexpr (HasNeutral<Combine, Value>) {
      for (int64_t k = 0; k < kBlock; ++k) lanes.set(k, Combine::template kNeutral<Value>);
    } else {
      visit_blocks<kBlock>(j, j + kBlock, [&](int64_t at, int64_t k) OPWRIGHT_DETAIL_THIN {
        lanes.set(k, term(at));
      });
    }
    const auto add = [&](int64_t at, int64_t k)
                         OPWRIGHT_DETAIL_THIN { lanes.set(k, combine(lanes[k], term(at))); };
    visit_blocks<kBlock>(j, end, add);
    fold_lanes<kBlock / 2, kShortBlock>(lanes, combine);
    visit_blocks<kShortBlock>(j, end, add);
    fold_lanes<kShortBlock / 2, 1>(lanes, combine);
    total = lanes[0];
  } else {
    total = term(j++);
  }
  visit_blocks<1>(j, end, [&](int64_t at, int64_t /*lane*/) OPWRIGHT_DETAIL_THIN {
    total = combine(total, term(at));
  });
  return total;
}

OPWRIGHT_END_DETAIL
