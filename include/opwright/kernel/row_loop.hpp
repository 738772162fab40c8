// Hands rows to a device: to threads on a CPU, and to warps or blocks on a GPU.
#pragma once

#include <cstdint>

#include <opwright/kernel/row.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Body>
OPWRIGHT_DETAIL_FLAT void run_rows(const void* shared, int64_t begin, int64_t end) {
  LocalCopy<Body> body = *static_cast<const Body*>(shared);
  RowMemory::Block on_stack;
  RowMemory::Block* block = &on_stack;
  for (int64_t index = begin; index < end; ++index) {
    RowMemory memory;
    body(Row(index, memory, CpuRow(block)));
  }
}

/// Whether the host takes each loop of a row: because more threads can work on the pieces of one
/// row than on all the rows, or to check its rules.
inline bool splits_rows(const opwright_host& host, int64_t count, int64_t length) {
  return (watches_rows(host) ||
          (count < RowPieces(length).count() && count < host.thread_count(host.self))) &&
         has_usual_vectors();
}

/// Rows that run one after the other, and hand their loops to the host.
template <class Body>
struct SplitRows {
  void run(int64_t count) const {
    if (!watches_rows(host)) return run_range(this, 0, count);
    CpuLoop::run_watched(host, OPWRIGHT_ROWS, count, &run_range, this);
  }

  OPWRIGHT_DETAIL_NO_INLINE OPWRIGHT_DETAIL_FLATTEN static void run_range(const void* shared,
                                                                          int64_t begin,
                                                                          int64_t end) {
    const auto& rows = *static_cast<const SplitRows*>(shared);
    for (int64_t index = begin; index < end; ++index) {
      RowMemory memory;
      rows.body(Row(index, memory, CpuRow(rows.block, rows.host)));
    }
  }

  const opwright_host& host;
  const Body& body;
  mutable RowMemory::Block* block = nullptr;
};

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
// Without the second bound, a large body would spill registers so that two blocks fit.
template <class Body>
__global__ void __launch_bounds__(kMostLanes, 1) cuda_rows(int lanes, int64_t count, Body body) {
  require_plain_captures<Body>();
  CudaLanes(lanes).for_each_row(count, [&](int64_t index) {
    RowMemory memory;
    body(Row(index, memory, CpuRow(), lanes));
  });
}

template <class Body>
void launch_cuda_rows(void* stream, int64_t count, int64_t length, const Body& body) {
  // Enough work for each lane to outweigh the barriers.
  constexpr int64_t kElementsPerLane = 16;
  // A body that has `row.local` has that for one row in each warp.
  static const bool has_local = shared_bytes_of(&cuda_rows<Body>) >= sizeof(RowMemory::Block);
  // Eight lanes read a whole sector of floats.
  const int fewest = has_local ? warp_size_of_current_gpu() : 8;
  launch_cuda_lanes(stream, &cuda_rows<Body>, count,
                    max(lanes_for_row(length, kElementsPerLane), fewest), count, body);
}
#endif

OPWRIGHT_END_DETAIL
