// Products of 16 x 16 fragments on tensor cores, for float16 and bfloat16.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "blocks.cuh"

// The emulator in the tests has a model of these instructions.
#ifdef __NVCC__
#include "ptx.cuh"
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
namespace examples::tensor_cores {

inline constexpr int kWarps = 4;
inline constexpr int kThreads = 32 * kWarps;
inline constexpr int kFragment = 16;
inline constexpr int kChunk = 8;  // The elements in 16 bytes, which is the unit of each copy.

/// It is compiled for the same architectures as the kernels.
template <class Unused>
__global__ void probe() {}

/// These kernels have not yet run on a GPU, so they are used only on request. A new GPU that runs
/// the PTX for an old one does not have their instructions.
inline bool enabled() {
  const char* setting = std::getenv("OPWRIGHT_EXAMPLES_TENSOR_CORES");
  if (setting == nullptr || std::string_view(setting) != "1") return false;
  cudaFuncAttributes compiled{};
  return cudaFuncGetAttributes(&compiled, probe<void>) == cudaSuccess && compiled.ptxVersion >= 80;
}

/// Whether a batch has elements, and each of its rows is made of aligned chunks.
template <class T>
bool fits(opwright::View<T, 3> batch) {
  return batch.numel() > 0 && batch.size(2) % kChunk == 0 &&
         reinterpret_cast<uintptr_t>(batch.data()) % (kChunk * sizeof(T)) == 0;
}

__device__ inline int lane() { return static_cast<int>(threadIdx.x) % 32; }
__device__ inline int warp() { return static_cast<int>(threadIdx.x) / 32; }

/// This lane's part of a 16 x 16 operand.
struct Operand {
  uint32_t pairs[4];
};

/// This lane's part of a 16 x 16 result: eight elements in two rows, which four lanes share.
struct Sums {
  static constexpr int kCount = 8;

  /// Whether element `e` is in this lane's upper (0) or lower (1) row.
  static __device__ int half(int e) { return e / 2 % 2; }
  static __device__ int row(int e) { return lane() / 4 + 8 * half(e); }
  static __device__ int column(int e) { return e / 4 * 8 + lane() % 4 * 2 + e % 2; }

  template <class T>
  __device__ __forceinline__ void add_product(const Operand& left, const Operand& right) {
    ptx::multiply_add<T>(at, left.pairs, right.pairs);
    ptx::multiply_add<T>(at + 4, left.pairs, right.pairs + 2);
  }

  /// A left operand has the layout of a result, so no lane needs another's elements.
  template <class T>
  __device__ __forceinline__ Operand as_left() const {
    return {{ptx::pack<T>(at[0], at[1]), ptx::pack<T>(at[2], at[3]), ptx::pack<T>(at[4], at[5]),
             ptx::pack<T>(at[6], at[7])}};
  }

  /// Writes the fragment to (i, j) of a matrix that `fits`, as far as that reaches.
  template <class T>
  __device__ __forceinline__ void store(Matrix<T> target, int i, int j) const {
#pragma unroll
    for (int e = 0; e < kCount; e += 2) {
      if (i + row(e) >= target.rows || j + column(e) >= target.columns) continue;
      T* pair = target.data + (i + row(e)) * target.row_stride + j + column(e);
      *reinterpret_cast<uint32_t*>(pair) = ptx::pack<T>(at[e], at[e + 1]);
    }
  }

  float at[kCount] = {};
};

/// Lives in shared memory.
template <class T, int Rows, int Columns>
class SharedTile {
 public:
  /// Starts to copy the top left of a matrix that `fits`, with zeros for what it lacks.
  __device__ __forceinline__ void start_loading(Matrix<const T> source) {
    constexpr int kRowsAtOnce = kThreads / kChunks;
    static_assert(kThreads % kChunks == 0 && Rows % kRowsAtOnce == 0);
    const int index = static_cast<int>(threadIdx.x) % kChunks;
    const int column = index * kChunk;
    const auto rows = static_cast<int>(column < source.columns ? smaller(source.rows, Rows) : 0);
#pragma unroll
    for (int first = 0; first < Rows; first += kRowsAtOnce) {
      const int row = first + static_cast<int>(threadIdx.x) / kChunks;
      const int64_t offset = row < rows ? row * source.row_stride + column : 0;
      ptx::copy_async(chunk(row, index), source.data + offset, row < rows);
    }
  }

  /// The fragment at (i, j) as a left operand.
  __device__ __forceinline__ Operand left(int i, int j) { return load<false>(i, j); }

  /// The fragment at (i, j) as a right operand.
  __device__ __forceinline__ Operand right(int i, int j) { return load<true>(i, j); }

  /// The transpose of the fragment at (i, j) as a right operand.
  __device__ __forceinline__ Operand right_transposed(int i, int j) {
    const Operand plain = load<false>(i, j);
    return {{plain.pairs[0], plain.pairs[2], plain.pairs[1], plain.pairs[3]}};
  }

 private:
  static constexpr int kChunks = Columns / kChunk;
  static_assert(kChunks == 4 || kChunks % 8 == 0);

  /// Chunks are shuffled within each row, so that one column of eight rows covers all banks.
  __device__ __forceinline__ T* chunk(unsigned row, unsigned index) {
    const unsigned shuffle = kChunks == 4 ? row / 2 % 4 : row % 8;
    const unsigned place = (row * kChunks + (index ^ shuffle)) * kChunk;
    return elements_ + place;
  }

  template <bool Transposed>
  __device__ __forceinline__ Operand load(int i, int j) {
    Operand operand;
    ptx::load_matrices<Transposed>(operand.pairs, chunk(i + lane() % 16, j / kChunk + lane() / 16));
    return operand;
  }

  alignas(128) T elements_[size_t{Rows} * Columns];
};

/// Calls `visit(i, j)` for i below `Rows` and j below `Columns`. Unrolled, so that arrays of
/// fragments stay in registers.
template <int Rows, int Columns, class Visit>
__device__ __forceinline__ void unrolled(Visit visit) {
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int j = 0; j < Columns; ++j) visit(i, j);
  }
}

}  // namespace examples::tensor_cores
// NOLINTEND(modernize-avoid-c-arrays)
