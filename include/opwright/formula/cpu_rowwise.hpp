// Runs a step of a rowwise formula on the CPU's threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/formula/cpu_pieces.hpp>
#include <opwright/formula/cpu_tiles.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// Threads share the pieces of the call, or each row if that keeps more of them busy.
OPWRIGHT_DETAIL_NO_INLINE inline void run_pieces(Context<Device::cpu> ctx, const RowKernel& kernel,
                                                 const NestedTensor* tensors,
                                                 const CpuPieces& pieces) {
  const int64_t* const sizes = tensors[0].sizes;
  bool splits_rows = pieces.count() < min(CpuTiles::segments_in(sizes[0]) / 4, ctx.thread_count());
  for (size_t k = kernel.inputs; k < kernel.tensors; ++k) {
    // Segments would add to such a sum at the same time.
    if (tensors[k].is_sum && tensors[k].strides[0] == 0) splits_rows = false;
  }
  const auto run_range = [&](int64_t begin, int64_t end) {
    CpuTiles tiles(ctx, kernel, sizes, splits_rows);
    for (int64_t piece = begin; piece < end; ++piece) {
      NestedTensor own[kMostNestedTensors];
      pieces.start(piece, own);
      tiles.run(own, pieces.begin(piece), pieces.begin(piece + 1));
    }
  };
  ctx.parallel_for(pieces.count(), run_range, splits_rows ? pieces.count() : 1);
}

template <class Step, class... Ins, class... Outs>
void run_rowwise(Context<Device::cpu> ctx, const typename Step::Formula& formula,
                 const NestedTensor* tensors, TypeList<Ins...> /*inputs*/,
                 TypeList<Outs...> results) {
  using Acc = typename Step::Acc;
  static constexpr bool kIsPerRow[] = {Ins::kIsPerRow..., Outs::kIsPerRow...};
  Mover movers[] = {Mover::for_input<Loaded<typename Ins::value_type>, Staged<Ins>>()...,
                    Mover::for_result<typename Outs::value_type, Acc>()...};
  RowKernel kernel{.formula = &formula,
                   .value_pass = &CpuPasses<ValueStep<typename Step::Formula>>::reducing,
                   .rate_pass = &CpuPasses<Step>::reducing,
                   .last_pass = CpuPasses<Step>::last(),
                   .add_terms = nullptr,
                   .goal = Step::kGoal,
                   .movers = movers,
                   .is_per_row = kIsPerRow,
                   .inputs = Step::kInputs,
                   .tensors = Step::kCount};
  if constexpr (Step::kMaySum) {
    kernel.add_terms = Mover::add<Acc, Acc>();
    for (size_t k = Step::kInputs; k < Step::kCount; ++k) {
      if (tensors[k].is_sum) movers[k] = Mover::for_terms<Acc>();
    }
  }
  const int64_t* const sizes = tensors[0].sizes;
  const CpuPieces pieces(ctx, Nest(sizes, /*has_row=*/true), Nest(sizes + 1).count, tensors,
                         Step::kCount);
  run_pieces(ctx, kernel, tensors, pieces);
  if constexpr (Step::kMaySum) pieces.finish(ctx, results);
}
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
