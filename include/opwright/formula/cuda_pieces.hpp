// Cuts a very long row of a formula into pieces. Empty unless a compiler for GPUs reads it.
//
// The pieces follow from the row's length alone, and their totals are joined in order. So a row has
// the same bits whether one block takes them all, or each has a block.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>

#include <opwright/formula/known_row.hpp>
#include <opwright/kernel/cuda_lanes.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Acc>
struct CudaRowPieces {
  /// `width` is the number of elements in a pack.
  CudaRowPieces(int64_t length, int64_t width) {
    constexpr int64_t kShortest = 1U << 16U;  // A block reads that in about the time of a launch.
    constexpr int64_t kMost = 256;
    const int64_t elements = kShortest * max(parts_in(length, kShortest * kMost), 1);
    packs = elements / (kMostLanes * width);
    count = static_cast<int>(max(parts_in(length, elements), 1));
  }

  /// Blocks cannot wait for each other, so each pass over spread pieces is a launch.
  OPWRIGHT_HD bool are_spread() const { return totals != nullptr; }
  OPWRIGHT_HD int blocks() const { return are_spread() ? count : 1; }

  int64_t packs;  // Of one lane in one piece.
  int count;
  RowTotal<Acc>* totals = nullptr;  // For each pass, row and piece.
  int stored_passes = 0;            // Earlier launches have made these.
  bool is_last_launch = true;       // It makes any pass that is left, and then the results.
};

OPWRIGHT_END_DETAIL
#endif
