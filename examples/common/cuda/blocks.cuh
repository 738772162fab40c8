// What the hand-written CUDA kernels share: a matrix view, and a launch of one block per tile.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include <opwright/kernel.hpp>

namespace examples {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

OPWRIGHT_HD inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// How many tiles of `tile` elements cover `size`.
OPWRIGHT_HD inline int64_t tiles_in(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

template <class T>
struct Matrix {
  OPWRIGHT_HD T& operator()(int64_t i, int64_t j) const {
    return data[i * row_stride + j * column_stride];
  }

  /// The matrix `index` places further on in a contiguous batch.
  OPWRIGHT_HD Matrix in_batch(int64_t index) const {
    return {data + index * rows * columns, rows, columns, row_stride, column_stride};
  }

  /// The part that starts at (i, j).
  OPWRIGHT_HD Matrix from(int64_t i, int64_t j) const {
    return {data + i * row_stride + j * column_stride, rows - i, columns - j, row_stride,
            column_stride};
  }

  OPWRIGHT_HD Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

/// The first matrix of a batch.
template <class T>
OPWRIGHT_HD Matrix<T> first_matrix(opwright::View<T, 3> batch) {
  return {batch.data(), batch.size(1), batch.size(2), batch.size(2), 1};
}

/// Where the tile of one block starts.
struct Corner {
  int64_t batch;
  int64_t row;
  int64_t column;
};

/// Cuts a batch of matrices into tiles, and gives each to a block.
class Grid {
 public:
  Grid(int64_t batches, int64_t rows, int64_t columns, int tile_rows, int tile_columns)
      : batches_(batches),
        down_(tiles_in(rows, tile_rows)),
        across_(tiles_in(columns, tile_columns)),
        tile_rows_(tile_rows),
        tile_columns_(tile_columns) {}

  /// Queues `kernel(grid, args...)`. opwright reports a failed launch under the op's name.
  template <class... Params, class... Args>
  void launch(void (*kernel)(Grid, Params...), int threads, cudaStream_t stream, Args... args) {
    constexpr int64_t kMostBlocks = INT32_MAX;
    const int64_t blocks = batches_ * down_ * across_;
    for (first_block_ = 0; first_block_ < blocks; first_block_ += kMostBlocks) {
      cudaLaunchConfig_t config{};
      config.gridDim = dim3(static_cast<unsigned>(smaller(blocks - first_block_, kMostBlocks)));
      config.blockDim = dim3(static_cast<unsigned>(threads));
      config.stream = stream;
      if (cudaLaunchKernelEx(&config, kernel, *this, args...) != cudaSuccess) return;
    }
  }

  /// The tile of the calling block.
  __device__ Corner corner() const {
    const int64_t block = first_block_ + blockIdx.x;
    const int64_t strip = block / across_;
    return {strip / down_, strip % down_ * tile_rows_, block % across_ * tile_columns_};
  }

 private:
  int64_t batches_;
  int64_t down_;
  int64_t across_;
  int tile_rows_;
  int tile_columns_;
  int64_t first_block_ = 0;
};

}  // namespace examples
