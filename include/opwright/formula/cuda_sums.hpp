// Completes the gradient of a broadcast input on a GPU. It uses no atomics, so it repeats exactly.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>

#include <opwright/formula/cuda_nest.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr int64_t kThreadsToFillGpu = 1U << 17U;

/// Each element of the result is summed in `parts`, by a thread each.
template <class T, class Acc>
struct CudaSum {
  /// The first pass. Adjacent threads read adjacent terms.
  __device__ void operator()(int64_t thread) const {
    const int64_t element = parts_are_adjacent ? thread / parts : thread % kept.count;
    const int64_t part = parts_are_adjacent ? thread % parts : thread / kept.count;
    const int64_t first = offsets_of(element).first;
    const auto of_block = [&](int64_t term, int64_t end) {
      Acc block = 0;
      for (; term < end; term += parts) {
        int64_t offset = 0;
        summed.find(term, &offset);
        block += terms[first + offset];
      }
      return block;
    };
    const Acc total =
        reduce_blocks<Acc>(part, summed.count, kTermsInBlock * parts, of_block, Plus());
    if (parts == 1) {
      result[offsets_of(element).result] = static_cast<T>(total);
    } else {
      totals[element * parts + part] = total;
    }
  }

  /// The second pass.
  __device__ void operator()(Row row) const {
    const Acc total =
        row.sum(parts, [&](int64_t part) { return totals[row.index() * parts + part]; });
    row.once([&] { result[offsets_of(row.index()).result] = static_cast<T>(total); });
  }

  struct Offsets {
    int64_t first;  // Of its terms.
    int64_t result;
  };

  __device__ __forceinline__ Offsets offsets_of(int64_t element) const {
    int64_t both[2];  // NOLINT(modernize-avoid-c-arrays)
    kept.find(element, both);
    return {both[0], both[1]};
  }

  /// Adds a loop around the others. The terms are dense.
  void add_loop(int64_t size, int64_t result_stride) {
    const int64_t stride = kept.count * summed.count;
    if (size == 1) return;
    if (stride == 1) parts_are_adjacent = result_stride == 0;
    int64_t* const strides = result_stride != 0 ? kept.add_loop(size) : summed.add_loop(size);
    strides[0] = stride;
    if (result_stride != 0) strides[1] = result_stride;
  }

  void run(Context<Device::cuda> ctx) {
    constexpr int64_t kFewestTerms = 16;  // For one thread.
    const int64_t wanted =
        max(kThreadsToFillGpu / kept.count, parts_are_adjacent ? warp_size_of_current_gpu() : 1);
    parts = min(wanted, summed.count / kFewestTerms + 1);
    if (parts > 1) totals = ctx.template scratch<Acc>(kept.count * parts);
    ctx.parallel_for(kept.count * parts, *this);
    if (parts > 1) ctx.for_each_row(kept.count, *this, parts);
  }

  const Acc* terms;
  T* result;
  bool parts_are_adjacent = false;
  CudaNest<2> kept{};  // With the strides of the terms and of the result.
  CudaNest<1> summed{};
  int64_t parts = 1;
  Acc* totals = nullptr;
};

OPWRIGHT_END_DETAIL
#endif
