// Runs a step of a rowwise formula on a GPU. Empty unless a compiler for GPUs reads it.
//
// The lanes of a row take its packs in turn. How many lanes there are follows from the row's length
// alone, and so does the order of each sum.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <opwright/formula/cuda_plan.hpp>
#include <opwright/kernel/cuda_lanes.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

/// How many packs a lane holds: up to 16 elements of each tensor, in 48 of its 128 registers.
template <class Step>
constexpr int packs_per_lane() {
  using Packs = StepPacks<Step, kPackWidth<Step>>;
  constexpr size_t kTotals = Step::kMaySum ? Packs::kResults - 1 : 0;
  constexpr size_t kBytes = Packs::kBytes + kTotals * kPackWidth<Step> * sizeof(typename Step::Acc);
  int packs = 4;
  while (packs > 1 && (packs * kPackWidth<Step> > 16 || packs * kBytes > 192)) packs /= 2;
  return packs;
}

/// One lane's part in the rows that add to the same partial sums. A row that is `Resident` is wide,
/// and read once, into registers. Any other is read again in each pass.
template <class Step, bool Resident>
class CudaRows {
  using Formula = typename Step::Formula;
  using Acc = typename Step::Acc;
  using Total = RowTotal<Acc>;
  static constexpr int kWidth = kPackWidth<Step>;
  static constexpr int kHeld = Resident ? packs_per_lane<Step>() : 1;
  using Packs = StepPacks<Step, kWidth>;

 public:
  __device__ __forceinline__ CudaRows(const Formula& formula, const CudaCall<Step::kCount>& call,
                                      CudaLanes lanes, int64_t first_row)
      : formula_(formula), call_(call), lanes_(lanes), first_row_(first_row) {}

  __device__ __forceinline__ void run(const KnownRow& unknown) {
    int64_t row = first_row_;
    do {
      call_.nest.find(row, offsets_);
      if constexpr (Resident) {
#pragma unroll
        for (int p = 0; p < kHeld; ++p) held_[p].load(call_, place_of(p));
      }
      KnownRow known = unknown;
      learn_all(known);
      finish(known, row == first_row_);
    } while (Step::kMaySum && (row += call_.step) < call_.nest.count);
#pragma unroll
    for (int p = 0; p < kHeld; ++p) {
#pragma unroll
      for (size_t r = 0; r < Packs::kResults; ++r) {
        if (is_sum(r) && is_in_registers(r) && has(p))
          totals_[p][r].store(partial_sums(r, column_of(p)), 1, kWidth, true);
      }
    }
  }

 private:
  using Index = std::conditional_t<Resident, int, int64_t>;

  __device__ __forceinline__ Index column_of(Index pack) const {
    return (pack * lanes_.count() + lanes_.own()) * kWidth;
  }

  __device__ __forceinline__ bool has(Index pack) const {
    return column_of(pack) < static_cast<Index>(call_.length);
  }

  /// A lane that has no such pack takes the row's first.
  __device__ __forceinline__ PackPlace place_of(Index pack) const {
    const Index column = has(pack) ? column_of(pack) : 0;
    const int count = Resident ? kWidth : static_cast<int>(min(call_.length - column, kWidth));
    return {offsets_, column, count, Resident || call_.is_wide};
  }

  /// The compiler mostly knows the number of reductions, and then makes a pass of each turn.
  __device__ __forceinline__ void learn_all(KnownRow& known) const {
    int reductions = 0;
#pragma unroll
    for (; reductions < formula_.survey(known, Pass::kLast).reductions(); ++reductions) {
      learn<ValueStep<Formula>>(known, reductions);
    }
    if constexpr (Step::kGoal != Goal::value) {
#pragma unroll
      for (int k = 0; k < reductions; ++k) {
        learn<Step>(known, Step::kGoal == Goal::tangent ? k : reductions - 1 - k);
      }
    }
  }

  template <class PassStep>
  __device__ __forceinline__ void learn(KnownRow& known, int reduction) const {
    constexpr Goal kGoal = PassStep::kGoal;
    const Reducer reducer = formula_.survey(known, reduction).reducer();
    const auto join = [&](Total a, Total b) { return a.joined(b, kGoal, reducer); };
    const auto add_pack = [&](Total total, const Packs& packs, int count) {
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        // It is computed in any case, so that later passes can reuse its parts.
        const Total term =
            PassStep::term(formula_, packs.elements(e), Formula::start(known, kGoal, reduction));
        if (e < count) total = join(total, term);
      }
      return total;
    };
    Total total = Total::empty(kGoal, reducer);
    if constexpr (Resident) {
#pragma unroll
      for (int p = 0; p < kHeld; ++p) total = add_pack(total, held_[p], has(p) ? kWidth : 0);
    } else {
      for (int64_t first = 0; has(first); first += kTermsInBlock / kWidth) {
        Total block = Total::empty(kGoal, reducer);
#pragma unroll 1
        for (int64_t p = first; p < first + kTermsInBlock / kWidth && has(p); ++p) {
          Packs packs;
          packs.load(call_, place_of(p));
          block = add_pack(block, packs, place_of(p).count);
        }
        total = join(total, block);
      }
    }
    const auto join_values = [&](Acc a, Acc b) { return join({a, 0}, {b, 0}).value; };
    total.value = lanes_.combined(total.value, lanes_.count(), join_values);
    if (kGoal != Goal::value && reducer >= Reducer::amax) {
      total.ties = lanes_.combined(total.ties, lanes_.count(), Plus());
    }
    known.learn(kGoal, reduction, reducer, total, call_.length);
  }

  __device__ __forceinline__ void finish(const KnownRow& known, bool is_first_row) {
    const auto finish_pack = [&](const Packs& packs, PackPlace place,
                                 typename Packs::Results& totals) {
      typename Packs::Results results;
      packs.run(formula_, Formula::start(known, Step::kGoal, Pass::kLast), results);
      Packs::store(call_, place, results);
#pragma unroll
      for (size_t r = 0; r < Packs::kResults; ++r) {
        if (is_in_registers(r)) {
          totals[r] = totals[r] + results[r];
        } else if (is_sum(r)) {
          Acc* const sums = partial_sums(r, place.column);
          if (!is_first_row)
            results[r] = results[r] + Pack<Acc, kWidth>::load(sums, 1, place.count, place.is_wide);
          results[r].store(sums, 1, place.count, place.is_wide);
        }
      }
    };
    if constexpr (Resident) {
#pragma unroll
      for (int p = 0; p < kHeld; ++p) {
        if (has(p)) finish_pack(held_[p], place_of(p), totals_[p]);
      }
    } else {
      // An empty row has a first pack too, for the results that have one element per row.
#pragma unroll 1
      for (int64_t p = 0; has(p) || column_of(p) == 0; ++p) {
        Packs packs;
        packs.load(call_, place_of(p));
        finish_pack(packs, place_of(p), totals_[0]);
      }
    }
  }

  __device__ __forceinline__ bool is_sum(size_t result) const {
    return Step::kMaySum && call_.is_sum[Step::kInputs + result];
  }

  /// A formula's first tensor is seldom a weight, so its gradient gets none.
  static __device__ __forceinline__ bool is_in_registers(size_t result) {
    return Step::kMaySum && Resident && result > 0;
  }

  __device__ __forceinline__ Acc* partial_sums(size_t result, int64_t column) const {
    return static_cast<Acc*>(call_.data[Step::kInputs + result]) + first_row_ * call_.length +
           column;
  }

  const Formula& formula_;
  const CudaCall<Step::kCount>& call_;
  CudaLanes lanes_;
  int64_t first_row_;
  int64_t offsets_[Step::kCount];
  Packs held_[kHeld];
  typename Packs::Results totals_[kHeld]{};
};
// NOLINTEND(modernize-avoid-c-arrays)

template <class Step, bool Resident>
__global__ void __launch_bounds__(kMostLanes, 1)
    cuda_rowwise(int lanes, typename Step::Formula formula, CudaCall<Step::kCount> call,
                 KnownRow unknown) {
  CudaLanes(lanes).for_each_row(call.step, [&](int64_t row) {
    CudaRows<Step, Resident>(formula, call, CudaLanes(lanes), row).run(unknown);
  });
}

template <class Step>
void run_rowwise(Context<Device::cuda> ctx, const typename Step::Formula& formula,
                 const NestedTensor* tensors, auto /*inputs*/, auto /*results*/) {
  constexpr int64_t kPerLane = packs_per_lane<Step>() * kPackWidth<Step>;
  const int64_t length = tensors[0].sizes[0];
  const int lanes = lanes_for_row(length, kPerLane);
  CudaPlan<Step>(tensors).run(ctx, kThreadsToFillGpu / lanes, [&](const auto& call) {
    const bool is_resident = call.is_wide && length <= lanes * kPerLane;
    launch_cuda_lanes(ctx.stream(),
                      is_resident ? &cuda_rowwise<Step, true> : &cuda_rowwise<Step, false>,
                      call.step, lanes, formula, call, KnownRow(length));
  });
}

OPWRIGHT_END_DETAIL
#endif
