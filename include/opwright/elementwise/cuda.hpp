// Runs a step of a formula on a GPU. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>
#include <utility>

#include <opwright/elementwise/cuda_nest.hpp>
#include <opwright/elementwise/cuda_sum.hpp>
#include <opwright/elementwise/formula.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

/// Adjacent elements that one instruction loads or stores.
template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  __device__ __forceinline__ T& operator[](int64_t j) { return items[j]; }

  template <class Stored>
  __device__ __forceinline__ void store(Stored* to) const {
    Pack<Stored, Width> pack;
#pragma unroll
    for (int j = 0; j < Width; ++j) pack.items[j] = static_cast<Stored>(items[j]);
    *reinterpret_cast<Pack<Stored, Width>*>(to) = pack;
  }

  T items[Width];
};

/// Each thread takes `Width` turns of the innermost loop, from `begin` to `end`.
template <class Step, class T, int Width, class Formula, size_t Count>
__global__ void __launch_bounds__(kThreadsPerBlock)
    cuda_elementwise(int64_t begin, int64_t end, Formula formula, CudaNest<Count> nest,
                     CudaPointers<Count> tensors) {
  const int64_t step = int64_t{gridDim.x} * kThreadsPerBlock * Width;
  int64_t turn = begin + (int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x) * Width;
  for (; turn < end; turn += step) {
    int64_t offsets[Count];
    nest.find(turn, offsets);
    Pack<T, Width> packs[Step::kInputs];
#pragma unroll
    for (size_t k = 0; k < Step::kInputs; ++k) {
      const T* from = static_cast<const T*>(tensors.items[k]) + offsets[k];
      if (Width == 1 || nest.strides[0][k] != 0) {
        packs[k] = *reinterpret_cast<const Pack<T, Width>*>(from);
      } else {
        const T repeated = *from;
        for (T& item : packs[k].items) item = repeated;
      }
    }
    Pack<acc_t<T>, Width> results[Step::kResults];
#pragma unroll
    for (int j = 0; j < Width; ++j) run_step<Step, T>(formula, packs, results, j);
#pragma unroll
    for (size_t k = Step::kInputs; k < Count; ++k) {
      if (Step::kMaySum && tensors.items[k] == nullptr) continue;
      if (Step::kMaySum && tensors.holds_terms[k]) {
        results[k - Step::kInputs].store(static_cast<acc_t<T>*>(tensors.items[k]) + offsets[k]);
      } else {
        results[k - Step::kInputs].store(static_cast<T*>(tensors.items[k]) + offsets[k]);
      }
    }
  }
}

/// Whether each pack of turns finds a tensor's elements aligned and adjacent, or all the same.
template <class T, int Width>
bool fits_packs(const Nest& nest, const NestedTensor& tensor) {
  if (nest.depth == 0 || (nest.depth > 1 && nest.sizes[0] % Width != 0)) return false;
  if (tensor.strides[0] != 1) return tensor.strides[0] == 0;
  for (int d = 1; d < nest.depth; ++d) {
    if (tensor.strides[d] % Width != 0) return false;
  }
  return reinterpret_cast<uintptr_t>(tensor.data) % sizeof(Pack<T, Width>) == 0;
}

/// Each result has an element for each turn.
template <class Step, class T, class Formula, size_t Count>
void launch_elementwise(void* stream, const Formula& formula, const NestedTensor (&given)[Count],
                        const bool (&holds_terms)[Count]) {
  constexpr int kWide = sizeof(T) > 1 ? 16 / sizeof(T) : 8;
  const Nest nest(given[0].sizes);
  CudaNest<Count> loops;
  CudaPointers<Count> pointers{};
  bool is_wide = true;
  for (size_t k = 0; k < Count; ++k) {
    pointers.items[k] = given[k].data;
    pointers.holds_terms[k] = holds_terms[k];
    is_wide = is_wide && fits_packs<T, kWide>(nest, given[k]);
  }
  for (int d = 0; d < nest.depth; ++d) {
    int64_t* strides = loops.add_loop(nest.sizes[d]);
    for (size_t k = 0; k < Count; ++k) strides[k] = given[k].strides[d];
  }

  const auto launch = [&](auto kernel, int width, int64_t begin, int64_t end) {
    if (begin == end) return;
    launch_cuda(stream, kernel, ((end - begin) / width - 1) / kThreadsPerBlock + 1,
                kThreadsPerBlock, begin, end, formula, loops, pointers);
  };
  const int64_t packed = is_wide ? nest.count / kWide * kWide : 0;
  launch(&cuda_elementwise<Step, T, kWide, Formula, Count>, kWide, 0, packed);
  launch(&cuda_elementwise<Step, T, 1, Formula, Count>, 1, packed, nest.count);
}

/// A result that is a sum first gets all its terms, unrounded, in scratch memory.
template <class Step, class T, class Formula, size_t... Nth>
void run_elementwise(Context<Device::cuda> ctx, const Formula& formula, const NestedTensor* tensors,
                     std::index_sequence<Nth...> /*tensors*/) {
  const Nest nest(tensors[0].sizes);
  int64_t dense[OPWRIGHT_MOST_LOOPS + 1] = {1};
  for (int d = 0; d < nest.depth; ++d) dense[d + 1] = dense[d] * nest.sizes[d];
  const bool is_sum[] = {(Nth >= Step::kInputs && tensors[Nth].is_sum())...};
  const NestedTensor terms[] = {
      (is_sum[Nth] ? NestedTensor(ctx.template scratch<acc_t<T>>(nest.count), nest.sizes, dense)
                   : tensors[Nth])...};
  launch_elementwise<Step, T>(ctx.stream(), formula, terms, is_sum);
  if constexpr (Step::kMaySum) {
    for (size_t k = Step::kInputs; k < sizeof...(Nth); ++k) {
      if (is_sum[k]) sum_on_gpu<T>(ctx, terms[k], tensors[k]);
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
#endif
