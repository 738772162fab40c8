// Cuts a formula's call into pieces for a CPU's threads, and sums the gradients of broadcast
// inputs.
//
// Each piece has sums of its own. How the call is cut depends only on its sizes, so the result is
// the same for any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/formula/cpu_mover.hpp>
#include <opwright/formula/nest.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): these are quick to compile.
class CpuPieces {
 public:
  /// The call's turns come in `units` that no piece parts.
  OPWRIGHT_DETAIL_NO_INLINE CpuPieces(Context<Device::cpu> ctx, const Nest& nest, int64_t units,
                                      const NestedTensor* tensors, size_t count)
      : tensors_(tensors),
        count_(count),
        units_(units),
        pieces_(min(units, nest.count / kShortest + 1)) {
    for (size_t k = 0; k < count; ++k) {
      if (!tensors[k].is_sum) continue;
      sizes_[k] = nest.count_of(tensors[k].strides);
      // A sum costs about as much as a term, so each should have several.
      const int64_t terms = nest.count / sizes_[k];
      pieces_ = min(min(pieces_, kMostWithSums), clamp(terms / 4, 2, terms));
    }
    for (size_t k = 0; k < count; ++k) sums_[k] = ctx.scratch<double>(pieces_ * sizes_[k]);
  }

  int64_t count() const { return pieces_; }

  /// Its first unit.
  int64_t begin(int64_t piece) const { return start_of_piece(piece, pieces_, units_); }

  /// Copies the tensors to `own`, where each sum points to the piece's doubles.
  OPWRIGHT_DETAIL_NO_INLINE void start(int64_t piece, NestedTensor* own) const {
    for (size_t k = 0; k < count_; ++k) {
      own[k] = tensors_[k];
      if (!own[k].is_sum) continue;
      own[k].data = sums_[k] + piece * sizes_[k];
      std::memset(own[k].data, 0, static_cast<size_t>(sizes_[k]) * sizeof(double));
    }
  }

  /// Adds up the pieces, and rounds each gradient once.
  template <class... Views>
  void finish(Context<Device::cpu> ctx, TypeList<Views...> /*results*/) const {
    size_t k = count_ - sizeof...(Views);
    (finish<typename Views::value_type>(ctx, k++), ...);
  }

 private:
  static constexpr int64_t kMostWithSums = 64;
  static constexpr int64_t kShortest = 32768;

  template <class Stored>
  OPWRIGHT_DETAIL_NO_INLINE void finish(Context<Device::cpu> ctx, size_t k) const {
    const Mover::Move add = Mover::add<double, double>();
    const Mover::Move round = Mover::copy<Stored, double>();
    const auto finish_range = [&](int64_t begin, int64_t end) {
      double* const total = sums_[k] + begin;
      for (int64_t piece = 1; piece < pieces_; ++piece) {
        add(total, 1, total + piece * sizes_[k], 1, end - begin);
      }
      round(static_cast<Stored*>(tensors_[k].data) + begin, 1, total, 1, end - begin);
    };
    ctx.parallel_for(sizes_[k], finish_range, kShortest / pieces_ + 1);
  }

  const NestedTensor* tensors_;
  size_t count_;
  int64_t units_;
  int64_t pieces_;
  int64_t sizes_[kMostNestedTensors]{};  // 0 for a tensor that is no sum.
  double* sums_[kMostNestedTensors];
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
