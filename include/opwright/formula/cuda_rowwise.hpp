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

#include <opwright/formula/cuda_pieces.hpp>
#include <opwright/formula/cuda_plan.hpp>
#include <opwright/kernel/cuda_lanes.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

/// How many packs a lane holds: up to 16 elements of each tensor, in 48 of its 128 registers. Maths
/// in double precision takes so many more that it leaves room for 4.
template <class Step>
constexpr int packs_per_lane() {
  using Packs = StepPacks<Step, kPackWidth<Step>>;
  constexpr size_t kTotals = Step::kMaySum ? Packs::kResults - 1 : 0;
  constexpr size_t kBytes = Packs::kBytes + kTotals * kPackWidth<Step> * sizeof(typename Step::Acc);
  constexpr int kElements = sizeof(typename Step::Acc) > sizeof(float) ? 4 : 16;
  int packs = 4;
  while (packs > 1 && (packs * kPackWidth<Step> > kElements || packs * kBytes > 192)) packs /= 2;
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
  using Packs = StepPacks<Step, kWidth>;
  // Strides take registers too. With few tensors, one pack would leave too few bytes in flight.
  static constexpr int kHeld = Resident ? packs_per_lane<Step>() : Packs::kBytes <= 32 ? 2 : 1;

 public:
  __device__ __forceinline__ CudaRows(const Formula& formula, const CudaCall<Step::kCount>& call,
                                      const CudaRowPieces<Acc>& pieces, CudaLanes lanes,
                                      int64_t turn)
      : formula_(formula),
        call_(call),
        pieces_(pieces),
        lanes_(lanes),
        first_row_(is_spread() ? static_cast<int>(turn) / pieces.count : turn),
        own_piece_(is_spread() ? static_cast<int>(turn) % pieces.count : 0) {}

  __device__ __forceinline__ void run(const KnownRow& unknown) {
    int64_t row = first_row_;
    do {
      call_.nest.find(row, offsets_);
      if constexpr (Resident) load(0);
      KnownRow known = unknown;
      if (!learn_all(known)) return;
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

  __device__ __forceinline__ bool is_spread() const { return !Resident && pieces_.are_spread(); }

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

  /// All loads start before anything waits for one.
  __device__ __forceinline__ void load(Index first) {
#pragma unroll
    for (int p = 0; p < kHeld; ++p) held_[p].load(call_, place_of(first + p));
  }

  /// The compiler mostly knows the number of reductions, and then makes a pass of each turn. But a
  /// branch on one may change it. Returns whether this launch goes on to the results.
  __device__ __forceinline__ bool learn_all(KnownRow& known) {
    int reductions = formula_.survey(known, Pass::kLast).reductions();
#pragma unroll
    for (int k = 0; k < reductions; ++k) {
      if (!learn<ValueStep<Formula>>(known, k, k)) return false;
      reductions = formula_.survey(known, Pass::kLast).reductions();
    }
    if constexpr (Step::kGoal != Goal::value) {
#pragma unroll
      for (int k = 0; k < reductions; ++k) {
        const int reduction = Step::kGoal == Goal::tangent ? k : reductions - 1 - k;
        if (!learn<Step>(known, reduction, reductions + k)) return false;
      }
    }
    return Resident || pieces_.is_last_launch;
  }

  /// Returns false if it has only stored the total of its own piece, for the next launch.
  template <class PassStep>
  __device__ __forceinline__ bool learn(KnownRow& known, int reduction, int pass) {
    constexpr Goal kGoal = PassStep::kGoal;
    const Reducer reducer = formula_.survey(known, reduction).reducer();
    Total total = Total::empty(kGoal, reducer);
    if constexpr (Resident) {
      total = total_of_piece<PassStep>(known, reduction, reducer, 0);
    } else {
      const int64_t place = (pass * call_.step + first_row_) * pieces_.count;
      const bool is_stored = pass < pieces_.stored_passes;
      const bool stores = !is_stored && !pieces_.is_last_launch;
      for (int piece = stores ? own_piece_ : 0; piece < pieces_.count; ++piece) {
        const Total part = is_stored ? pieces_.totals[place + piece]
                                     : total_of_piece<PassStep>(known, reduction, reducer, piece);
        if (stores) {
          if (lanes_.own() == 0) pieces_.totals[place + piece] = part;
          return false;
        }
        total = total.joined(part, kGoal, reducer);
      }
    }
    known.learn(kGoal, reduction, reducer, total, call_.length);
    return true;
  }

  /// Over all lanes.
  template <class PassStep>
  __device__ __forceinline__ Total total_of_piece(const KnownRow& known, int reduction,
                                                  Reducer reducer, [[maybe_unused]] int piece) {
    constexpr Goal kGoal = PassStep::kGoal;
    const auto join = [&](Total a, Total b) { return a.joined(b, kGoal, reducer); };
    const auto with_held = [&](Total total, Index first) {
#pragma unroll
      for (int p = 0; p < kHeld; ++p) {
        const int count = has(first + p) ? place_of(first + p).count : 0;
#pragma unroll
        for (int e = 0; e < kWidth; ++e) {
          // It is computed in any case, so that later passes can reuse its parts.
          const RowTerm term = PassStep::term(formula_, held_[p].elements(e),
                                              Formula::start(known, kGoal, reduction));
          if (e < count)
            total = join(total, {static_cast<Acc>(term.value), static_cast<Acc>(term.ties)});
        }
      }
      return total;
    };
    Total total = Total::empty(kGoal, reducer);
    if constexpr (Resident) {
      total = with_held(total, 0);
    } else {
      const int64_t end = (piece + 1) * pieces_.packs;
      for (int64_t first = end - pieces_.packs; first < end && has(first);) {
        Total block = Total::empty(kGoal, reducer);
        const int64_t block_end = min(first + kTermsInBlock / kWidth, end);
#pragma unroll 1
        for (; first < block_end && has(first); first += kHeld) {
          load(first);
          block = with_held(block, first);
        }
        total = join(total, block);
      }
    }
    const auto join_values = [&](Acc a, Acc b) { return Total::join(a, b, kGoal, reducer); };
    total.value = lanes_.combined(total.value, lanes_.count(), join_values);
    if (counts_ties(kGoal, reducer)) {
      total.ties = lanes_.combined(total.ties, lanes_.count(), Plus());
    }
    return total;
  }

  __device__ __forceinline__ void finish(const KnownRow& known, bool is_first_row) {
    Index first = is_spread() ? own_piece_ * pieces_.packs : 0;
#pragma unroll 1
    do {
      if constexpr (!Resident) load(first);
#pragma unroll
      for (int p = 0; p < kHeld; ++p) {
        // An empty row has a first pack too, for the results that have one element per row.
        if (!has(first + p) && column_of(first + p) != 0) continue;
        typename Packs::Results results;
        held_[p].run(formula_, Formula::start(known, Step::kGoal, Pass::kLast), results);
        Packs::store(call_, place_of(first + p), results);
        add_to_sums(results, place_of(first + p), totals_[p], is_first_row);
      }
      first += kHeld;
    } while (!Resident && has(first) &&
             !(is_spread() && first == (own_piece_ + 1) * pieces_.packs));
  }

  __device__ __forceinline__ void add_to_sums(const typename Packs::Results& terms, PackPlace place,
                                              typename Packs::Results& totals,
                                              bool is_first_row) const {
#pragma unroll
    for (size_t r = 0; r < Packs::kResults; ++r) {
      if (is_in_registers(r)) {
        totals[r] = totals[r] + terms[r];
      } else if (is_sum(r)) {
        Acc* const sums = partial_sums(r, place.column);
        const auto so_far = is_first_row
                                ? Pack<Acc, kWidth>()
                                : Pack<Acc, kWidth>::load(sums, 1, place.count, place.is_wide);
        (so_far + terms[r]).store(sums, 1, place.count, place.is_wide);
      }
    }
  }

  __device__ __forceinline__ bool is_sum(size_t result) const {
    return Step::kMaySum && call_.is_sum[Step::kInputs + result];
  }

  /// A formula's first tensor is seldom a weight, so its sums stay in memory.
  static __device__ __forceinline__ bool is_in_registers(size_t result) {
    return Step::kMaySum && Resident && result > 0;
  }

  __device__ __forceinline__ Acc* partial_sums(size_t result, int64_t column) const {
    return static_cast<Acc*>(call_.data[Step::kInputs + result]) + first_row_ * call_.length +
           column;
  }

  const Formula& formula_;
  const CudaCall<Step::kCount>& call_;
  const CudaRowPieces<Acc>& pieces_;
  CudaLanes lanes_;
  int64_t first_row_;
  int own_piece_;
  int64_t offsets_[Step::kCount];
  Packs held_[kHeld];
  typename Packs::Results totals_[kHeld]{};
};
// NOLINTEND(modernize-avoid-c-arrays)

template <class Step, bool Resident>
__global__ void __launch_bounds__(kMostLanes, 1)
    cuda_rowwise(int lanes, typename Step::Formula formula, CudaCall<Step::kCount> call,
                 CudaRowPieces<typename Step::Acc> pieces, KnownRow unknown) {
  CudaLanes(lanes).for_each_row(call.step * pieces.blocks(), [&](int64_t turn) {
    CudaRows<Step, Resident>(formula, call, pieces, CudaLanes(lanes), turn).run(unknown);
  });
}

template <class Step>
void run_rowwise(Context<Device::cuda> ctx, const typename Step::Formula& formula,
                 const NestedTensor* tensors, auto /*inputs*/, auto /*results*/) {
  using Acc = typename Step::Acc;
  constexpr int64_t kPerLane = packs_per_lane<Step>() * kPackWidth<Step>;
  const int64_t length = tensors[0].sizes[0];
  const int lanes = lanes_for_row(length, kPerLane);
  const int64_t enough_rows = kThreadsToFillGpu / lanes;
  const KnownRow unknown(length);
  CudaPlan<Step>(tensors).run(ctx, enough_rows, [&](const auto& call) {
    const bool is_resident = call.is_wide && length <= lanes * kPerLane;
    const auto kernel = is_resident ? &cuda_rowwise<Step, true> : &cuda_rowwise<Step, false>;
    CudaRowPieces<Acc> pieces(length, kPackWidth<Step>);
    int passes = 0;
    if (pieces.count > 1 && call.nest.count < enough_rows / 2) {
      passes = formula.survey(unknown, Pass::kLast).reductions();
      if constexpr (Step::kGoal != Goal::value) passes *= 2;
      pieces.totals =
          ctx.template scratch<RowTotal<Acc>>(max(passes, 1) * call.step * pieces.count);
    }
    for (; pieces.stored_passes <= passes; ++pieces.stored_passes) {
      pieces.is_last_launch = pieces.stored_passes == passes;
      launch_cuda_lanes(ctx.stream(), kernel, call.step * pieces.blocks(), lanes, formula, call,
                        pieces, unknown);
    }
  });
}

OPWRIGHT_END_DETAIL
#endif
