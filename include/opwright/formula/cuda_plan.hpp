// Orders the loops of a formula's call for a GPU. Empty unless a compiler for GPUs reads it.
//
// The loops that every sum runs along go outermost. A thread walks along those, and keeps its
// partial sums in registers.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>

#include <opwright/formula/cuda_packs.hpp>
#include <opwright/formula/cuda_sums.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Step>
class CudaPlan {
  using Acc = typename Step::Acc;
  static constexpr bool kHasRow = Step::Formula::kIsRowwise;
  static constexpr int64_t kWidth = kPackWidth<Step>;

 public:
  explicit CudaPlan(const NestedTensor* tensors)
      : tensors_(tensors), nest_(tensors[0].sizes, kHasRow) {
    for (size_t k = 0; k < Step::kCount; ++k) {
      call_.data[k] = tensors[k].data;
      call_.is_sum[k] = tensors[k].is_sum;
      call_.strides[k] = tensors[k].strides[0];
    }
    int64_t inner = nest_.sizes[0];
    if constexpr (kHasRow) {
      call_.length = inner;
    } else {
      // If all sums run along the innermost loop, most of that is walked too.
      const bool splits = is_walked(0) && nest_.depth < OPWRIGHT_MOST_LOOPS;
      while (splits && inner % (2 * kWidth) == 0 && inner >= 2 * kWidth * kSmallestWarp) inner /= 2;
      add_loop(0, inner);
    }
    for (int d = 1; d < nest_.depth; ++d) {
      if (!is_walked(d)) add_loop(d, nest_.sizes[d]);
    }
    unwalked_loops_ = call_.nest.depth;
    unwalked_turns_ = call_.nest.count;
    if (inner != nest_.sizes[0]) add_loop(0, nest_.sizes[0] / inner, inner);
    for (int d = 1; d < nest_.depth; ++d) {
      if (is_walked(d)) add_loop(d, nest_.sizes[d]);
    }
    call_.is_wide =
        are_wide(typename Joined<typename Step::Inputs, typename Step::Results>::type());
  }

  bool is_wide() const { return call_.is_wide; }

  /// `launch(call)` starts the kernel. So many of its turns at a time fill the GPU.
  template <class Launch>
  void run(Context<Device::cuda> ctx, int64_t enough_turns, const Launch& launch) {
    const int64_t parts =
        clamp(enough_turns / unwalked_turns_, 1, call_.nest.count / unwalked_turns_);
    call_.step = unwalked_turns_ * parts;
    for (size_t k = 0; k < Step::kCount; ++k) {
      if (call_.is_sum[k]) call_.data[k] = ctx.template scratch<Acc>(call_.step * call_.length);
    }
    launch(call_);
    if constexpr (Step::kMaySum) finish_sums(ctx, parts, typename Step::Results());
  }

 private:
  bool is_walked(int d) const {
    for (size_t k = 0; k < Step::kCount; ++k) {
      if (tensors_[k].is_sum && tensors_[k].strides[d] != 0) return false;
    }
    return has_sums(tensors_, Step::kCount);
  }

  /// Each turn of the new loop makes `turns` of loop `d`.
  void add_loop(int d, int64_t size, int64_t turns = 1) {
    int64_t* const strides = call_.nest.add_loop(size);
    for (size_t k = 0; k < Step::kCount; ++k) strides[k] = tensors_[k].strides[d] * turns;
  }

  template <class... Views>
  bool are_wide(TypeList<Views...> /*tensors*/) const {
    // One loop without sums may have a ragged end, which gets a launch of its own.
    const bool may_be_ragged = !kHasRow && nest_.depth == 1 && !has_sums(tensors_, Step::kCount);
    const NestedTensor* tensor = tensors_;
    return nest_.sizes[0] >= kWidth && (may_be_ragged || nest_.sizes[0] % kWidth == 0) &&
           (is_wide<typename Views::value_type>(*tensor++) && ...);
  }

  template <class T>
  bool is_wide(const NestedTensor& tensor) const {
    if (tensor.data == nullptr || tensor.is_sum || tensor.strides[0] == 0) return true;
    for (int d = 1; d < nest_.depth; ++d) {
      if (tensor.strides[d] % kWidth != 0) return false;
    }
    return tensor.strides[0] == 1 &&
           reinterpret_cast<uintptr_t>(tensor.data) % alignof(Pack<T, kWidth>) == 0;
  }

  template <class... Views>
  void finish_sums(Context<Device::cuda> ctx, int64_t parts, TypeList<Views...> /*results*/) const {
    size_t k = Step::kInputs;
    (finish_sum<typename Views::value_type>(ctx, parts, k++), ...);
  }

  template <class T>
  void finish_sum(Context<Device::cuda> ctx, int64_t parts, size_t k) const {
    if (!call_.is_sum[k]) return;
    CudaSum<T, Acc> sum{static_cast<const Acc*>(call_.data[k]), static_cast<T*>(tensors_[k].data)};
    sum.add_loop(call_.length, call_.strides[k]);
    for (int d = 0; d < unwalked_loops_; ++d)
      sum.add_loop(call_.nest.sizes[d], call_.nest.strides[d][k]);
    sum.add_loop(parts, 0);
    sum.run(ctx);
  }

  const NestedTensor* tensors_;
  Nest nest_;
  CudaCall<Step::kCount> call_;
  int unwalked_loops_;
  int64_t unwalked_turns_;
};

OPWRIGHT_END_DETAIL
#endif
