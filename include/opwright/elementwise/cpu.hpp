// Runs a step of a formula on the CPU's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <opwright/elementwise/cpu_walk.hpp>
#include <opwright/elementwise/formula.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)
/// The loop over a strip. It reads `T`s and writes `Result`s.
template <class Step, class T, class Result, class Formula,
          class = std::make_index_sequence<Step::kInputs>,
          class = std::make_index_sequence<Step::kResults>>
struct StripLoop;

template <class Step, class T, class Result, class Formula, size_t... In, size_t... Out>
struct StripLoop<Step, T, Result, Formula, std::index_sequence<In...>,
                 std::index_sequence<Out...>> {
  template <size_t, class Element>
  using Each = Element;

  OPWRIGHT_DETAIL_FLAT static void run(const void* formula, void* const* tensors, int64_t count) {
    run_blocks(*static_cast<const Formula*>(formula), whole_blocks(count),
               static_cast<const T*>(tensors[In])...,
               static_cast<Result*>(tensors[Step::kInputs + Out])...);
  }

  OPWRIGHT_DETAIL_FLAT static void run_blocks(Formula formula, int64_t count,
                                              const Each<In, T>* __restrict... input,
                                              Each<Out, Result>* __restrict... result) {
    const T* const inputs[] = {input...};
    Result* const results[] = {result...};
    OPWRIGHT_DETAIL_INDEPENDENT
    for (int64_t j = 0; j < count; ++j) run_step<Step, T>(formula, inputs, results, j);
  }
};

template <class T>
void gather_elements(void* to, const void* from, int64_t offset, int64_t stride, int64_t count) {
  T* target = static_cast<T*>(to);
  const T* source = static_cast<const T*>(from) + offset;
  if (stride == 1) {
    std::memcpy(to, source, static_cast<size_t>(count) * sizeof(T));
  } else if (stride == 0) {
    const T value = *source;
    for (int64_t j = 0; j < count; ++j) target[j] = value;
  } else {
    for (; count > 0; --count, source += stride) *target++ = *source;
  }
}

template <class Term>
OPWRIGHT_DETAIL_FLAT void add_elements(void* sums, const void* from, int64_t offset, int64_t stride,
                                       int64_t count) {
  auto* target = static_cast<LongSum<Term>*>(sums) + offset;
  const auto term = [=](int64_t j) { return static_cast<const Term*>(from)[j]; };
  if (stride == 0) {
    *target += reduce_in_lanes<Term>(0, count, term, Plus());
  } else {
    each_in_lanes(0, count, [&](int64_t j) { target[j] += term(j); });
  }
}

template <class T>
OPWRIGHT_DETAIL_FLAT void round_elements(void* to, const void* from, int64_t count) {
  each_in_lanes(0, count, [=](int64_t j) {
    static_cast<T*>(to)[j] = static_cast<T>(static_cast<const acc_t<T>*>(from)[j]);
  });
}

/// For a call where each result has an element for each turn.
OPWRIGHT_DETAIL_NO_INLINE inline void walk(Context<Device::cpu> ctx, const StripKernel& kernel,
                                           const NestedTensor* tensors) {
  const int64_t count = Nest(tensors[0].sizes).count;
  ctx.parallel_for((count + kBlock - 1) / kBlock, [&](int64_t begin, int64_t end) {
    CpuWalk(kernel, tensors).run(begin * kBlock, end * kBlock < count ? end * kBlock : count);
  });
}

/// For a call where some result is a sum. Each piece of the loops has sums of its own. How they
/// are cut depends only on the sizes, so the result is the same for any number of threads.
template <class T>
class SummingWalk {
 public:
  SummingWalk(const StripKernel& kernel, const NestedTensor* tensors)
      : kernel_(kernel), tensors_(tensors), nest_(tensors[0].sizes) {
    pieces_ = opwright::min(kMostPieces, nest_.count / kShortestPiece + 1);
    for (size_t k = kernel.inputs; k < kernel.tensors; ++k) {
      if (!tensors[k].is_sum()) continue;
      counts_[k] = nest_.count_of(tensors[k].strides);
      // There are then no more sums than terms.
      pieces_ = opwright::min(pieces_, nest_.count / counts_[k]);
    }
  }

  void run(Context<Device::cpu> ctx) {
    for (size_t k = 0; k < kernel_.tensors; ++k) sums_[k] = ctx.scratch<Sum>(pieces_ * counts_[k]);
    ctx.parallel_for(pieces_, [&](int64_t piece) { sum_piece(piece); }, 1);
    for (size_t k = kernel_.inputs; k < kernel_.tensors; ++k) {
      const auto finish = [&](int64_t begin, int64_t end) { sum_pieces(k, begin, end); };
      ctx.parallel_for(counts_[k], finish, kShortestPiece / pieces_);
    }
  }

 private:
  using Sum = LongSum<T>;
  static constexpr int64_t kMostPieces = 64;
  static constexpr int64_t kShortestPiece = 32768;

  OPWRIGHT_DETAIL_NO_INLINE void sum_piece(int64_t piece) const {
    NestedTensor own[kMostNestedTensors];
    for (size_t k = 0; k < kernel_.tensors; ++k) {
      own[k] = tensors_[k];
      if (counts_[k] == 0) continue;
      own[k].data = sums_[k] + piece * counts_[k];
      std::memset(own[k].data, 0, static_cast<size_t>(counts_[k]) * sizeof(Sum));
    }
    const int64_t step = whole_blocks(nest_.count / pieces_);
    CpuWalk(kernel_, own).run(piece * step, piece + 1 < pieces_ ? (piece + 1) * step : nest_.count);
  }

  OPWRIGHT_DETAIL_NO_INLINE void sum_pieces(size_t k, int64_t begin, int64_t end) const {
    const auto add = Clones<&add_elements<Sum>>::widest_exact();
    for (int64_t piece = 1; piece < pieces_; ++piece) {
      add(sums_[k], sums_[k] + piece * counts_[k] + begin, begin, 1, end - begin);
    }
    for (int64_t j = begin; j < end; ++j) static_cast<T*>(tensors_[k].data)[j] = T(sums_[k][j]);
  }

  const StripKernel& kernel_;
  const NestedTensor* tensors_;
  Nest nest_;
  int64_t pieces_;
  int64_t counts_[kMostNestedTensors]{};  // 0 for a tensor that is no sum.
  Sum* sums_[kMostNestedTensors]{};
};
// NOLINTEND(modernize-avoid-c-arrays)

template <class Step, class T, class Formula, size_t... Nth>
void run_elementwise(Context<Device::cpu> ctx, const Formula& formula, const NestedTensor* tensors,
                     std::index_sequence<Nth...> /*tensors*/) {
  StripKernel kernel{.run = Clones<&StripLoop<Step, T, T, Formula>::run>::widest(),
                     .gather = &gather_elements<T>,
                     .add = nullptr,
                     .round = nullptr,
                     .formula = &formula,
                     .inputs = Step::kInputs,
                     .tensors = sizeof...(Nth),
                     .item_bytes = sizeof(T),
                     .buffered_bytes = sizeof(T)};
  if constexpr (Step::kMaySum) {
    if (((Nth >= Step::kInputs && tensors[Nth].is_sum()) || ...)) {
      using Acc = acc_t<T>;
      kernel.add = Clones<&add_elements<Acc>>::widest_exact();
      if constexpr (!std::is_same_v<T, Acc>) {
        kernel.run = Clones<&StripLoop<Step, T, Acc, Formula>::run>::widest_exact();
        kernel.round = Clones<&round_elements<T>>::widest_exact();
        kernel.buffered_bytes = sizeof(Acc);
      }
      return SummingWalk<T>(kernel, tensors).run(ctx);
    }
  }
  walk(ctx, kernel, tensors);
}

OPWRIGHT_END_DETAIL
