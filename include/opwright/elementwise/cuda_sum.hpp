// Sums the gradient of a broadcast input on a GPU. It uses no atomics, so it repeats exactly.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>

#include <opwright/elementwise/cuda_nest.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Each element of the result is summed in `parts`, by a thread each.
template <class T>
struct CudaSum {
  using Acc = acc_t<T>;

  /// The first pass. Adjacent threads read adjacent terms.
  __device__ void operator()(int64_t thread) const {
    const int64_t element = parts_are_adjacent ? thread / parts : thread % kept.count;
    const int64_t part = parts_are_adjacent ? thread % parts : thread / kept.count;
    int64_t first = 0;
    kept.find(element, &first);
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
      result[element] = static_cast<T>(total);
    } else {
      totals[element * parts + part] = total;
    }
  }

  /// The second pass.
  __device__ void operator()(Row row) const {
    const Acc total =
        row.sum(parts, [&](int64_t part) { return totals[row.index() * parts + part]; });
    row.once([&] { result[row.index()] = static_cast<T>(total); });
  }

  const Acc* terms;
  T* result;
  bool parts_are_adjacent;
  CudaNest<1> kept{};
  CudaNest<1> summed{};
  int64_t parts = 1;
  Acc* totals = nullptr;
};

template <class T>
void sum_on_gpu(Context<Device::cuda> ctx, const NestedTensor& terms, const NestedTensor& result) {
  constexpr int64_t kThreadsToFillGpu = 1U << 18U;
  constexpr int64_t kFewestTerms = 16;  // For one thread.
  CudaSum<T> sum{static_cast<const acc_t<T>*>(terms.data), static_cast<T*>(result.data),
                 result.strides[0] == 0};
  for (int d = 0; terms.sizes[d] != 1; ++d) {
    *(result.strides[d] != 0 ? sum.kept : sum.summed).add_loop(terms.sizes[d]) = terms.strides[d];
  }
  const int64_t wanted = opwright::max(kThreadsToFillGpu / sum.kept.count,
                                       sum.parts_are_adjacent ? warp_size_of_current_gpu() : 1);
  sum.parts = opwright::min(wanted, sum.summed.count / kFewestTerms + 1);
  if (sum.parts > 1) sum.totals = ctx.template scratch<acc_t<T>>(sum.kept.count * sum.parts);
  ctx.parallel_for(sum.kept.count * sum.parts, sum);
  if (sum.parts > 1) ctx.for_each_row(sum.kept.count, sum, sum.parts);
}

OPWRIGHT_END_DETAIL
#endif
