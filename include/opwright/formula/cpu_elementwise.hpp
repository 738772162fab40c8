// Runs a step of an elementwise formula on the CPU's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <opwright/formula/cpu_pieces.hpp>
#include <opwright/formula/cpu_walk.hpp>
#include <opwright/formula/steps.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)
/// The loop over a strip. Its results are rounded to `Outs`.
template <class Step, class Ins, class Outs, class = PlacesIn<Ins>, class = PlacesIn<Outs>>
struct StripLoop;

template <class Step, class... Ins, class... Outs, size_t... In, size_t... Out>
struct StripLoop<Step, TypeList<Ins...>, TypeList<Outs...>, std::index_sequence<In...>,
                 std::index_sequence<Out...>> {
  using Formula = typename Step::Formula;

  OPWRIGHT_DETAIL_FLAT static void run(const void* formula, void* const* tensors, int64_t count) {
    run_blocks(*static_cast<const Formula*>(formula), whole_blocks(count),
               static_cast<const Ins*>(tensors[In])...,
               static_cast<Outs*>(tensors[Step::kInputs + Out])...);
  }

  OPWRIGHT_DETAIL_FLAT static void run_blocks(Formula formula, int64_t count,
                                              const Ins* __restrict... input,
                                              Outs* __restrict... result) {
    OPWRIGHT_DETAIL_INDEPENDENT
    for (int64_t j = 0; j < count; ++j) {
      typename Step::Acc out[sizeof...(Outs)];
      Step::run(formula, tupled(input[j]...), NoPass(), out);
      ((result[j] = static_cast<Outs>(out[Out])), ...);
    }
  }
};

/// For a call where each result has an element for each turn.
OPWRIGHT_DETAIL_NO_INLINE inline void walk(Context<Device::cpu> ctx, const StripKernel& kernel,
                                           const NestedTensor* tensors) {
  const int64_t count = Nest(tensors[0].sizes).count;
  ctx.parallel_for(parts_in(count, kBlock), [&](int64_t begin, int64_t end) {
    CpuWalk(kernel, tensors).run(begin * kBlock, min(end * kBlock, count));
  });
}

/// For a call where some result is a sum.
template <class Results>
void walk_and_sum(Context<Device::cpu> ctx, const StripKernel& kernel,
                  const NestedTensor* tensors) {
  const Nest nest(tensors[0].sizes);
  const CpuPieces pieces(ctx, nest, parts_in(nest.count, kBlock), tensors, kernel.tensors);
  const auto walk_piece = [&](int64_t piece) {
    NestedTensor own[kMostNestedTensors];
    pieces.start(piece, own);
    CpuWalk(kernel, own)
        .run(pieces.begin(piece) * kBlock, min(pieces.begin(piece + 1) * kBlock, nest.count));
  };
  ctx.parallel_for(pieces.count(), walk_piece, 1);
  pieces.finish(ctx, Results());
}

template <class Step, class... Ins, class... Outs>
void run_elementwise(Context<Device::cpu> ctx, const typename Step::Formula& formula,
                     const NestedTensor* tensors, TypeList<Ins...> /*inputs*/,
                     TypeList<Outs...> /*results*/) {
  using Acc = typename Step::Acc;
  using Inputs = TypeList<Loaded<typename Ins::value_type>...>;
  Mover movers[] = {
      Mover::for_input<Loaded<typename Ins::value_type>, Loaded<typename Ins::value_type>>()...,
      Mover::for_result<typename Outs::value_type, typename Outs::value_type>()...};
  using Rounding = StripLoop<Step, Inputs, TypeList<typename Outs::value_type...>>;
  StripKernel kernel{Clones<&Rounding::run>::widest(), &formula, movers, Step::kInputs,
                     Step::kCount};
  if constexpr (Step::kMaySum) {
    if (has_sums(tensors, Step::kCount)) {
      size_t k = Step::kInputs;
      ((movers[k] = tensors[k].is_sum ? Mover::for_terms<Acc>()
                                      : Mover::for_result<typename Outs::value_type, Acc>(),
        ++k),
       ...);
      using Unrounded = StripLoop<Step, Inputs, TypeList<std::conditional_t<true, Acc, Outs>...>>;
      if constexpr (!std::is_same_v<Rounding, Unrounded>) {
        kernel.run = Clones<&Unrounded::run>::widest_exact();
      }
      return walk_and_sum<typename Step::Results>(ctx, kernel, tensors);
    }
  }
  walk(ctx, kernel, tensors);
}
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
