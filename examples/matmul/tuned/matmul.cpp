// A matrix product in blocks that stay in cache. Each task is one block of the result.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

#include "../../common/tuned/worker.hpp"

using opwright::In, opwright::Out, opwright::bfloat16, opwright::float16, opwright::strided;

namespace tuned {
namespace {

// A packed block of `b` takes 512 KiB of the second-level cache, and serves up to kBlockRows rows.
constexpr int64_t kBlockDepth = 512;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockRows = 768;
// The rows of `a` that are converted at a time.
constexpr int64_t kStripRows = 48;
// The rows of `b` that are packed at a time, few enough for the prefetcher to follow each.
constexpr int64_t kPackedRows = 16;
// With so few rows or columns, packing `b` would cost more than it gains.
constexpr int64_t kThin = 4;

enum class Method : uint8_t {
  packed,    ///< Tiles, on a copy of `b` in panels.
  streamed,  ///< Tiles, on a few rows of `b` at a time.
  dots,      ///< Dot products with the columns of `b`.
};

struct Job {
  const Routines& simd;
  Source a;
  Source b;
  Target c;
  Method method = Method::packed;
  int64_t block_rows = kBlockRows;
  int64_t block_columns = kBlockColumns;
  int64_t block_depth = kBlockDepth;
  int64_t chain = kBlockDepth;

  int64_t row_blocks() const { return pieces(c.rows, block_rows); }
  int64_t column_blocks() const { return pieces(c.columns, block_columns); }
};

/// Picks the method, and the largest blocks that suit it.
void choose_method(Job& job) {
  if (job.c.columns <= kThin || (job.c.rows <= kThin && job.b.row_stride == 1)) {
    job.method = Method::dots;
    job.block_columns = 64;
    job.block_depth = 1024;
  } else if (job.c.rows <= kThin) {
    job.method = Method::streamed;
    job.block_columns = 1024;
    job.block_depth = 32;
  }
  job.block_depth = std::min(job.block_depth, job.a.columns);
}

/// The rounding error of a sum is least in chains as long as the root of its length. Each chain
/// costs a pass over the tile, which only narrow tiles have time for: they wait for their sums.
void choose_chain(Job& job) {
  const int64_t shortest = job.c.columns <= 16 ? 16 : 128;
  job.chain = std::max(shortest, static_cast<int64_t>(std::sqrt(job.a.columns)));
}

/// Makes the blocks equal, and small enough that all threads finish at about the same time.
void choose_blocks(Job& job, int64_t batches, int64_t threads) {
  int64_t down = job.row_blocks();
  int64_t across = job.column_blocks();
  while (true) {
    job.block_rows = round_up(pieces(job.c.rows, down), job.simd.tile_rows);
    job.block_columns = round_up(pieces(job.c.columns, across), job.simd.panel_size);
    const int64_t tasks = batches * job.row_blocks() * job.column_blocks();
    if (tasks % threads == 0 || tasks >= 8 * threads) return;

    const bool tall = job.block_rows > kStripRows;
    const bool wide = job.block_columns > job.simd.panel_size;
    if (!tall && !wide) return;
    ++(tall && (!wide || job.block_rows > job.block_columns) ? down : across);
  }
}

class Worker {
 public:
  Worker(Context ctx, const Job& job)
      : job_(job),
        simd_(job.simd),
        left_(ctx, simd_, job.a, kStripRows, job.block_depth, /*padded=*/false),
        right_(right_reader(ctx, job)),
        sums_in_place_(holds_float_rows(job.c, simd_.lanes)) {
    if (job.method == Method::packed) {
      panels_ = ctx.scratch<float>(job.block_depth * job.block_columns);
    }
    if (!sums_in_place_) sums_ = scratch_rows(ctx, simd_, job.block_rows, job.block_columns);
  }

  void run(int64_t task) const {
    const int64_t batch = task / (job_.row_blocks() * job_.column_blocks());
    const int64_t row = task / job_.column_blocks() % job_.row_blocks() * job_.block_rows;
    const int64_t column = task % job_.column_blocks() * job_.block_columns;
    const Target c = job_.c[batch].block(row, column, std::min(job_.block_rows, job_.c.rows - row),
                                         std::min(job_.block_columns, job_.c.columns - column));
    const Rows<float> sums =
        sums_in_place_ ? Rows<float>{reinterpret_cast<float*>(c.data), c.row_stride} : sums_;

    for (int64_t p = 0; p < job_.a.columns; p += job_.block_depth) {
      const int64_t depth = std::min(job_.block_depth, job_.a.columns - p);
      multiply_block(job_.a[batch].block(row, p, c.rows, depth),
                     job_.b[batch].block(p, column, depth, c.columns), sums, p != 0);
    }
    if (!sums_in_place_) simd_.write(sums, 1, c);
  }

 private:
  static Reader right_reader(Context ctx, const Job& job) {
    if (job.method == Method::dots) {
      return {ctx, job.simd, job.b.transposed(), job.block_columns, job.block_depth, false};
    }
    const int64_t rows = job.method == Method::streamed ? job.block_depth : 0;
    return {ctx, job.simd, job.b, rows, job.block_columns, true};
  }

  /// Copies `b` into panels as wide as a tile, so that a tile reads consecutive memory.
  Rows<const float> pack(const Source& b) const {
    const int64_t size = simd_.panel_size;
    for (int64_t i = 0; i < b.rows; i += kPackedRows) {
      for (int64_t j = 0; j < b.columns; j += size) {
        const Source part =
            b.block(i, j, std::min(kPackedRows, b.rows - i), std::min(size, b.columns - j));
        simd_.read(part, 1, {panels_ + j * b.rows + i * size, size});
      }
    }
    return {panels_, size};
  }

  void multiply_block(const Source& a, const Source& b, Rows<float> sums, bool accumulate) const {
    const bool packed = job_.method == Method::packed;
    const bool by_dots = job_.method == Method::dots;
    const Rows<const float> right = packed ? pack(b) : right_.read(by_dots ? b.transposed() : b);

    for (int64_t i = 0; i < a.rows; i += kStripRows) {
      const int64_t rows = std::min(kStripRows, a.rows - i);
      const Rows<const float> left = left_.read(a.slice(i, rows));
      const Rows<float> strip{sums[i], sums.stride};
      if (by_dots) {
        simd_.dots({rows, b.columns, b.rows, left, right, strip, accumulate});
      } else {
        simd_.multiply({.rows = rows,
                        .columns = b.columns,
                        .depth = b.rows,
                        .a = left.data,
                        .a_row_stride = left.stride,
                        .b = right,
                        .b_panel_stride = packed ? b.rows * simd_.panel_size : 0,
                        .c = strip,
                        .accumulate = accumulate,
                        .chain = job_.chain});
      }
    }
  }

  const Job& job_;
  const Routines& simd_;
  Reader left_;
  Reader right_;
  bool sums_in_place_;
  float* panels_ = nullptr;
  Rows<float> sums_{};
};

template <class T>
void multiply(Context ctx, const Source& a, const Source& b, opwright::View<T, 3> c) {
  if (c.numel() == 0 || a.columns == 0) {
    std::fill_n(c.data(), c.numel(), T(0));
    return;
  }
  const int64_t batches = c.size(0);
  const int64_t threads = useful_threads(ctx, batches, a.rows, b.columns, a.columns);
  Job job{routines(), a, b, matrices(c)};
  choose_method(job);
  choose_chain(job);
  choose_blocks(job, batches, threads);
  run_tasks<Worker>(ctx, job, threads, batches * job.row_blocks() * job.column_blocks());
}

}  // namespace
}  // namespace tuned

using tuned::matrices;

OPWRIGHT_CPU_KERNEL(tuned_matmul, (In<T, "... m k", strided> a, In<T, "... k n", strided> b,
                                   Out<T, "... m n"> c)) {
  tuned::multiply<T>(ctx, matrices(a), matrices(b), c);
}

OPWRIGHT_CPU_KERNEL(tuned_matmul_backward,
                    (In<T, "... m n", strided> grad_c, In<T, "... m k", strided> a,
                     In<T, "... k n", strided> b, std::optional<Out<T, "... m k">> grad_a,
                     std::optional<Out<T, "... k n">> grad_b)) {
  if (grad_a) tuned::multiply<T>(ctx, matrices(grad_c), matrices(b).transposed(), *grad_a);
  if (grad_b) tuned::multiply<T>(ctx, matrices(a).transposed(), matrices(grad_c), *grad_b);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("matmul").cpu(tuned_matmul).dtypes<float, float16, bfloat16>();
  m.impl("matmul_backward").cpu(tuned_matmul_backward).dtypes<float, float16, bfloat16>();
}
