// A loop over several dimensions on a GPU. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>

#include <opwright/kernel/cuda_loop.hpp>
#include <opwright/kernel/grid.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The exponent of the least power of two that reaches `size`, or else `most`.
constexpr uint32_t bits_for(int64_t size, uint32_t most) {
  uint32_t bits = 0;
  while (bits < most && (1U << bits) < size) ++bits;
  return bits;
}

/// Splits a number into its last digit and the rest, in the base `size`.
template <class Index>
class Digit {
 public:
  explicit Digit(int64_t size) : size_(static_cast<Index>(size)) {}

  __device__ __forceinline__ Index take_from(Index& number) const {
    const Index digit = number % size_;
    number /= size_;
    return digit;
  }

 private:
  Index size_;
};

/// Below 2^31, a multiplication and a shift divide exactly (Granlund and Montgomery, 1994).
template <>
class Digit<uint32_t> {
 public:
  explicit Digit(int64_t size)
      : size_(static_cast<uint32_t>(size)),
        shift_(bits_for(size, 31)),
        factor_(static_cast<uint32_t>((((uint64_t{1} << shift_) - size_) << 32U) / size_ + 1)) {}

  __device__ __forceinline__ uint32_t take_from(uint32_t& number) const {
    const uint32_t whole = number;
    number = (static_cast<uint32_t>(uint64_t{whole} * factor_ >> 32U) + whole) >> shift_;
    return whole - number * size_;
  }

 private:
  uint32_t size_;
  uint32_t shift_;
  uint32_t factor_;
};

/// Adjacent threads fill a tile of 32 columns and 8 rows, so that they use whole sectors of memory
/// along either. With fewer columns a tile has more rows, and with few of both a block has several.
struct CudaTiling {
  explicit CudaTiling(Grid all)
      : sizes(all),
        x_bits(bits_for(all.x, 5)),
        y_bits(bits_for(all.y, 8 - x_bits)),
        tiles{all.w, all.z, parts_in(all.y, 1U << y_bits), parts_in(all.x, 1U << x_bits)},
        threads(tiles.count() * (1U << (x_bits + y_bits))) {}

  Grid sizes;
  uint32_t x_bits;
  uint32_t y_bits;
  Grid tiles;
  int64_t threads;
};

// Without the second bound, a body would spill a few registers so that one more block fits.
template <size_t Rank, class Index, class Body>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    cuda_grid(CudaTiling tiling, Digit<Index> across, Digit<Index> down, Digit<Index> deep,
              Body body) {
  require_plain_captures<Body>();
  const Index step = Index{gridDim.x} * kThreadsPerBlock;
  for (Index thread = Index{blockIdx.x} * kThreadsPerBlock + threadIdx.x;
       thread < static_cast<Index>(tiling.threads); thread += step) {
    const Index row = thread >> tiling.x_bits;
    Index tile = row >> tiling.y_bits;
    const Index column_in_tile = thread - (row << tiling.x_bits);
    const Index row_in_tile = row - (tile << tiling.y_bits);
    const Index x = (across.take_from(tile) << tiling.x_bits) + column_in_tile;
    const Index y = ((Rank > 2 ? down.take_from(tile) : tile) << tiling.y_bits) + row_in_tile;
    const Index z = Rank > 3 ? deep.take_from(tile) : tile;
    if (x >= static_cast<Index>(tiling.sizes.x) || y >= static_cast<Index>(tiling.sizes.y))
      continue;
    Grid{int64_t(tile), int64_t(z), int64_t(y), int64_t(x)}.pass_to<Rank>(body);
  }
}

template <size_t Rank, class Index, class Body>
void launch_cuda_tiles(void* stream, const CudaTiling& tiling, const Body& body) {
  launch_cuda(stream, &cuda_grid<Rank, Index, Body>, blocks_for(tiling.threads), kThreadsPerBlock,
              tiling, Digit<Index>(tiling.tiles.x), Digit<Index>(tiling.tiles.y),
              Digit<Index>(tiling.tiles.z), body);
}

template <size_t Rank, class Body>
void launch_cuda_grid(void* stream, Grid sizes, const Body& body) {
  const CudaTiling tiling(sizes);
  if (tiling.threads <= INT32_MAX) return launch_cuda_tiles<Rank, uint32_t>(stream, tiling, body);
  launch_cuda_tiles<Rank, uint64_t>(stream, tiling, body);
}

OPWRIGHT_END_DETAIL
#endif
