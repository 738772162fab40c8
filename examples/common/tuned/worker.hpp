// What each thread of a tuned kernel needs: its next task, and its blocks of floats.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include <opwright/kernel.hpp>

#include "matrix.hpp"
#include "simd/routines.hpp"

namespace tuned {

/// The `ctx` of a CPU kernel.
using Context = opwright::Context<opwright::Device::cpu>;

/// How many threads are worth waking for `batches` products of these sizes.
inline int64_t useful_threads(Context ctx, int64_t batches, int64_t rows, int64_t columns,
                              int64_t depth) {
  // A thin product waits for memory, and takes as long as a thicker one.
  const auto effective = [](int64_t size) { return std::max(static_cast<double>(size), 16.0); };
  constexpr double kMultiplicationsPerThread = 262144;
  const double work =
      static_cast<double>(batches) * effective(rows) * effective(columns) * effective(depth);
  const auto most = static_cast<double>(ctx.thread_count());
  return static_cast<int64_t>(std::clamp(work / kMultiplicationsPerThread, 1.0, most));
}

/// Makes a Worker from `job` for each of `threads` threads, and calls `run(task)` on one of them
/// for each task. A thread takes more when it is done, so uneven tasks and busy cores even out.
template <class Worker, class Job>
void run_tasks(Context ctx, const Job& job, int64_t threads, int64_t tasks) {
  const int64_t step = std::max<int64_t>(tasks / (64 * threads), 1);
  // Workers that took their scratch memory on their own threads would wait for each other.
  const int64_t count = std::min(threads, tasks);
  std::vector<Worker> workers;
  workers.reserve(count);
  for (int64_t i = 0; i < count; ++i) workers.emplace_back(ctx, job);

  std::atomic<int64_t> next = 0;
  const auto work = [&](int64_t begin, int64_t /*end*/) {
    Worker& worker = workers[begin];
    for (int64_t first = next.fetch_add(step); first < tasks; first = next.fetch_add(step)) {
      for (int64_t task = first; task < std::min(first + step, tasks); ++task) worker.run(task);
    }
  };
  ctx.parallel_for(count, work, /*grain=*/1);
}

/// Uninitialised rows of floats, padded to whole vectors.
inline Rows<float> scratch_rows(Context ctx, const Routines& simd, int64_t rows, int64_t columns) {
  const int64_t stride = simd.padded(columns);
  return {ctx.scratch<float>(rows * stride), stride};
}

/// Whether the routines can use `matrix` where it is, with rows that are multiples of `lanes`.
template <class Byte>
bool holds_float_rows(const Matrix<Byte>& matrix, int64_t lanes = 1) {
  return matrix.element == Element::float32 && matrix.column_stride == 1 &&
         matrix.columns % lanes == 0;
}

/// Gives blocks of one tensor as rows of floats, and copies only those that are not already.
class Reader {
 public:
  /// For blocks of `like` up to this size. With `padded`, their rows are whole vectors.
  Reader(Context ctx, const Routines& simd, const Source& like, int64_t rows, int64_t columns,
         bool padded)
      : simd_(simd), in_place_(holds_float_rows(like, padded ? simd.lanes : 1)) {
    if (!in_place_) buffer_ = scratch_rows(ctx, simd, rows, columns);
  }

  /// The result is valid until the next call.
  Rows<const float> read(const Source& block) const {
    if (in_place_) return {reinterpret_cast<const float*>(block.data), block.row_stride};
    simd_.read(block, 1, buffer_);
    return buffer_;
  }

 private:
  const Routines& simd_;
  bool in_place_;
  Rows<float> buffer_{};
};

}  // namespace tuned
