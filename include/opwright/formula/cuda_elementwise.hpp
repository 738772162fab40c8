// Runs a step of an elementwise formula on a GPU. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>

#include <opwright/formula/cuda_plan.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Each thread starts at `Width` of the turns from `begin` to `end`.
template <class Step, int Width>
__global__ void __launch_bounds__(kThreadsPerBlock, 1)
    cuda_elementwise(int64_t begin, int64_t end, typename Step::Formula formula,
                     CudaCall<Step::kCount> call) {
  using Packs = StepPacks<Step, Width>;
  int64_t first = begin + (int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x) * Width;
  for (; first < end; first += int64_t{gridDim.x} * kThreadsPerBlock * Width) {
    typename Packs::Results totals{};
    int64_t turn = first;
    do {
      int64_t offsets[Step::kCount];  // NOLINT(modernize-avoid-c-arrays)
      call.nest.find(turn, offsets);
      const PackPlace place{offsets, 0, Width, true};
      Packs packs;
      packs.load(call, place);
      typename Packs::Results results;
      packs.run(formula, NoPass(), results);
      Packs::store(call, place, results);
#pragma unroll
      for (size_t r = 0; r < Packs::kResults; ++r) totals[r] = totals[r] + results[r];
    } while (Step::kMaySum && (turn += call.step) < call.nest.count);
#pragma unroll
    for (size_t r = 0; r < Packs::kResults; ++r) {
      if (!Step::kMaySum || !call.is_sum[Step::kInputs + r]) continue;
      totals[r].store(static_cast<typename Step::Acc*>(call.data[Step::kInputs + r]) + first, 1,
                      Width, true);
    }
  }
}

template <class Step>
void run_elementwise(Context<Device::cuda> ctx, const typename Step::Formula& formula,
                     const NestedTensor* tensors, auto /*inputs*/, auto /*results*/) {
  constexpr int kWide = kPackWidth<Step>;
  CudaPlan<Step> plan(tensors);
  plan.run(ctx, kThreadsToFillGpu * (plan.is_wide() ? kWide : 1), [&](const auto& call) {
    const auto launch = [&](auto kernel, int width, int64_t begin, int64_t end) {
      if (begin == end) return;
      launch_cuda(ctx.stream(), kernel, parts_in((end - begin) / width, kThreadsPerBlock),
                  kThreadsPerBlock, begin, end, formula, call);
    };
    const int64_t packed = call.is_wide ? call.step / kWide * kWide : 0;
    launch(&cuda_elementwise<Step, kWide>, kWide, 0, packed);
    launch(&cuda_elementwise<Step, 1>, 1, packed, call.step);
  });
}

OPWRIGHT_END_DETAIL
#endif
