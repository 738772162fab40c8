// Runs a step of a formula on the CPU's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include <opwright/elementwise/cpu_walk.hpp>
#include <opwright/elementwise/formula.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)
template <class Step, class T, class Formula, class... Ts>
OPWRIGHT_DETAIL_FLAT void run_blocks(Formula formula, int64_t count, Ts* __restrict... pointers) {
  T* const tensors[] = {pointers...};
  OPWRIGHT_DETAIL_INDEPENDENT
  for (int64_t j = 0; j < count; ++j) run_step<Step, T>(formula, tensors, j);
}

template <class Step, class T, class Formula, size_t... Nth>
OPWRIGHT_DETAIL_FLAT void run_strip(const void* formula, void* const* pointers, int64_t count) {
  run_blocks<Step, T>(*static_cast<const Formula*>(formula), whole_blocks(count),
                      static_cast<T*>(pointers[Nth])...);
}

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

template <class T>
OPWRIGHT_DETAIL_FLAT void add_elements(void* sums, const void* from, int64_t offset, int64_t stride,
                                       int64_t count) {
  using Acc = acc_t<T>;
  Acc* target = static_cast<Acc*>(sums) + offset;
  const auto term = [=](int64_t j) { return static_cast<Acc>(static_cast<const T*>(from)[j]); };
  if (stride == 0) {
    *target += reduce_in_lanes<Acc>(0, count, term, Plus());
  } else {
    each_in_lanes(0, count, [&](int64_t j) { target[j] += term(j); });
  }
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
      // The sums then take no more room than the terms would.
      pieces_ = opwright::min(pieces_, nest_.count / counts_[k]);
    }
  }

  void run(Context<Device::cpu> ctx) {
    for (size_t k = 0; k < kernel_.tensors; ++k) sums_[k] = ctx.scratch<Acc>(pieces_ * counts_[k]);
    ctx.parallel_for(pieces_, [&](int64_t piece) { sum_piece(piece); }, 1);
    for (size_t k = kernel_.inputs; k < kernel_.tensors; ++k) {
      const auto finish = [&](int64_t begin, int64_t end) { sum_pieces(k, begin, end); };
      ctx.parallel_for(counts_[k], finish, kShortestPiece / pieces_);
    }
  }

 private:
  using Acc = acc_t<T>;
  static constexpr int64_t kMostPieces = 64;
  static constexpr int64_t kShortestPiece = 32768;

  OPWRIGHT_DETAIL_NO_INLINE void sum_piece(int64_t piece) const {
    NestedTensor own[kMostNestedTensors];
    for (size_t k = 0; k < kernel_.tensors; ++k) {
      own[k] = tensors_[k];
      if (counts_[k] == 0) continue;
      own[k].data = sums_[k] + piece * counts_[k];
      std::memset(own[k].data, 0, static_cast<size_t>(counts_[k]) * sizeof(Acc));
    }
    const int64_t step = whole_blocks(nest_.count / pieces_);
    CpuWalk(kernel_, own).run(piece * step, piece + 1 < pieces_ ? (piece + 1) * step : nest_.count);
  }

  OPWRIGHT_DETAIL_NO_INLINE void sum_pieces(size_t k, int64_t begin, int64_t end) const {
    const auto add = Clones<&add_elements<Acc>>::widest_exact();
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
  Acc* sums_[kMostNestedTensors]{};
};
// NOLINTEND(modernize-avoid-c-arrays)

template <class Step, class T, class Formula, size_t... Nth>
void run_elementwise(Context<Device::cpu> ctx, const Formula& formula, const NestedTensor* tensors,
                     std::index_sequence<Nth...> /*tensors*/) {
  StripKernel kernel{.run = Clones<&run_strip<Step, T, Formula, Nth...>>::widest(),
                     .gather = &gather_elements<T>,
                     .add = nullptr,
                     .formula = &formula,
                     .inputs = Step::kInputs,
                     .tensors = sizeof...(Nth),
                     .item_bytes = sizeof(T)};
  if constexpr (Step::kMaySum) {
    if (((Nth >= Step::kInputs && tensors[Nth].is_sum()) || ...)) {
      kernel.add = Clones<&add_elements<T>>::widest_exact();
      return SummingWalk<T>(kernel, tensors).run(ctx);
    }
  }
  walk(ctx, kernel, tensors);
}

OPWRIGHT_END_DETAIL
