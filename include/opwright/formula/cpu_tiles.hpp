// Takes rows of a formula through all of its passes, a tile at a time.
//
// Short rows share a tile that fits the first-level cache. A long row is a tile of its own, in
// segments that threads can share. Those depend only on its length, and so does each sum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

#include <opwright/formula/cpu_passes.hpp>
#include <opwright/formula/nest.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays)

/// What the tiles need of a step.
struct RowKernel {
  const void* formula;
  ReducingPass (*value_pass)(int reduction);
  ReducingPass (*rate_pass)(int reduction);  // Unless the goal is the value.
  LastPass last_pass;
  Mover::Move add_terms;  // Within a buffer.
  Goal goal;
  const Mover* movers;
  const bool* is_per_row;
  size_t inputs;
  size_t tensors;
};

class CpuTiles {
 public:
  /// Each lane then sums a few hundred terms, and the segments are added as doubles.
  static constexpr int64_t kSegment = kBlock * kTermsInBlock;

  static int64_t segments_in(int64_t length) { return max(length / kSegment, 1); }

  /// With `splits_rows`, the host's threads share the segments of a row.
  OPWRIGHT_DETAIL_NO_INLINE CpuTiles(Context<Device::cpu> ctx, const RowKernel& kernel,
                                     const int64_t* sizes, bool splits_rows)
      : ctx_(ctx),
        kernel_(kernel),
        length_(sizes[0]),
        outer_(sizes + 1),
        splits_rows_(splits_rows) {
    tile_.width = max(length_, kBlock);
    capacity_ = clamp(kTileElements / tile_.width, 1, outer_.sizes[0]);
    const int64_t elements = capacity_ * tile_.width;
    // One allocation has all buffers. Those that no tensor needs are never touched.
    int64_t bytes = 0;
    const auto reserve = [&](int64_t more) {
      return std::exchange(bytes, bytes + parts_in(more, 64) * 64);
    };
    int64_t starts[kMostNestedTensors];
    for (size_t k = 0; k < kernel.tensors; ++k)
      starts[k] = reserve(elements * kernel.movers[k].buffered_bytes);
    const int64_t kept =
        reserve(KeptValues::kMost * elements * kernel.movers[kernel.inputs].buffered_bytes);
    const int64_t findings = reserve(segments_in(length_) * capacity_ * int64_t{sizeof(Finding)});
    const int64_t known = reserve(capacity_ * int64_t{sizeof(KnownRow)});
    auto* const memory = ctx.scratch<std::byte>(bytes);
    for (size_t k = 0; k < kernel.tensors; ++k) buffers_[k] = memory + starts[k];
    tile_.kept = memory + kept;
    findings_ = reinterpret_cast<Finding*>(memory + findings);
    tile_.known = reinterpret_cast<KnownRow*>(memory + known);
    for (int64_t r = 0; r < capacity_; ++r) ::new (tile_.known + r) KnownRow(length_);
    if (length_ == 0) std::memset(memory, 0, static_cast<size_t>(kept));
  }

  OPWRIGHT_DETAIL_NO_INLINE void run(const NestedTensor* tensors, int64_t begin, int64_t end) {
    tensors_ = tensors;
    for (; begin < end; begin += tile_.rows) {
      // Within one loop, each tensor has one step from row to row.
      tile_.rows = min(min(capacity_, end - begin), outer_.sizes[0] - begin % outer_.sizes[0]);
      for (size_t k = 0; k < kernel_.tensors; ++k) place(k, begin);
      run_passes();
    }
  }

 private:
  static constexpr int64_t kTileElements = 1024;

  /// Decides where the passes find a tensor's rows.
  void place(size_t k, int64_t first_row) {
    const NestedTensor& tensor = tensors_[k];
    const Mover& mover = kernel_.movers[k];
    const bool is_input = k < kernel_.inputs;
    const int64_t step = tensor.strides[1];
    void* const rows =
        tensor.data == nullptr
            ? nullptr
            : mover.stored(tensor.data, outer_.offset_of(first_row, tensor.strides + 1));
    const bool is_adjacent = kernel_.is_per_row[k] || (tensor.strides[0] == 1 && length_ >= kBlock);
    if (mover.is_direct && is_adjacent && rows != nullptr) {
      tile_.data[k] = rows;
      tile_.steps[k] = step;
      is_moved_[k] = false;
      return;
    }
    // A weight is the same in each row, and mostly still there from the last tile.
    const bool repeats = is_input && step == 0;
    is_moved_[k] = rows != nullptr && !(repeats && rows == stored_[k]);
    stored_[k] = rows;
    tile_.data[k] = buffers_[k];
    tile_.steps[k] = repeats ? 0 : kernel_.is_per_row[k] ? 1 : tile_.width;
  }

  void run_passes() {
    each_segment([&](int64_t segment) {
      for (size_t k = 0; k < kernel_.inputs; ++k) transfer(k, segment_at(segment));
    });
    int reductions = 0;
    while (reductions < kMostReductions && reduce(Goal::value, reductions)) ++reductions;
    for (int k = 0; k < reductions && kernel_.goal != Goal::value; ++k) {
      reduce(kernel_.goal, kernel_.goal == Goal::tangent ? k : reductions - 1 - k);
    }
    each_segment([&](int64_t index) {
      const Segment segment = segment_at(index);
      kernel_.last_pass(kernel_.formula, tile_, segment);
      for (size_t k = kernel_.inputs; k < kernel_.tensors; ++k) transfer(k, segment);
    });
    for (int k = 0; k < reductions; ++k) {
      for (int64_t r = 0; r < tile_.rows; ++r) tile_.known[r].forget(k);
    }
  }

  /// Returns whether any row has that reduction.
  OPWRIGHT_DETAIL_NO_INLINE bool reduce(Goal goal, int reduction) {
    const ReducingPass pass =
        (goal == Goal::value ? kernel_.value_pass : kernel_.rate_pass)(reduction);
    each_segment([&](int64_t segment) {
      pass(kernel_.formula, tile_, segment_at(segment), reduction,
           findings_ + segment * tile_.rows);
    });
    bool is_reached = false;
    for (int64_t r = 0; r < tile_.rows; ++r) {
      if (!findings_[r].is_reached) continue;
      is_reached = true;
      const Reducer reducer = findings_[r].reducer;
      RowTotal<double> total = findings_[r].total;
      for (int64_t segment = 1; segment < segments_; ++segment) {
        total = total.joined(findings_[segment * tile_.rows + r].total, goal, reducer);
      }
      tile_.known[r].learn(goal, reduction, reducer, total, length_);
    }
    return is_reached;
  }

  template <class Work>
  void each_segment(const Work& work) {
    const auto of_range = [&](int64_t begin, int64_t end) {
      for (int64_t segment = begin; segment < end; ++segment) work(segment);
    };
    splits_rows_ ? ctx_.parallel_for(segments_, of_range, 1) : of_range(0, segments_);
  }

  /// The last one takes the rest.
  Segment segment_at(int64_t index) const {
    return {index * kSegment, index + 1 < segments_ ? kSegment : length_ - index * kSegment};
  }

  /// Fills the buffer of an input, or empties that of a result.
  OPWRIGHT_DETAIL_NO_INLINE void transfer(size_t k, Segment segment) const {
    if (!is_moved_[k]) return;
    const Mover& mover = kernel_.movers[k];
    const bool is_input = k < kernel_.inputs;
    const int64_t stride = tensors_[k].strides[0];
    const int64_t step = tensors_[k].strides[1];
    const auto move = [&](int64_t buffered, int64_t stored, int64_t apart, int64_t count) {
      void* const buffer = mover.buffered(buffers_[k], buffered);
      void* const memory = mover.stored(stored_[k], stored);
      is_input ? mover.move(buffer, 1, memory, apart, count)
               : mover.move(memory, apart, buffer, 1, count);
    };
    int64_t rows = tile_.steps[k] == 0 ? 1 : tile_.rows;
    if (kernel_.is_per_row[k]) return segment.first == 0 ? move(0, 0, step, rows) : void();
    if (length_ == 0) return;
    if (stride == 1 && step == tile_.width && length_ == tile_.width && rows > 1) {
      return move(0, 0, 1, rows * length_);
    }
    // The terms of a weight's gradient are first summed in pairs of rows, which needs no doubles.
    for (; !is_input && step == 0 && rows > 1; rows -= rows / 2) {
      kernel_.add_terms(buffers_[k], 1,
                        mover.buffered(buffers_[k], (rows - rows / 2) * tile_.width), 1,
                        rows / 2 * tile_.width);
    }
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t first = r * tile_.width + segment.first;
      move(first, r * step + segment.first * stride, stride, segment.count);
      // The rest of a short row repeats an element, which is safe for any formula.
      if (is_input && length_ < kBlock) {
        mover.move(mover.buffered(buffers_[k], first + length_), 1,
                   mover.stored(stored_[k], r * step), 0, kBlock - length_);
      }
    }
  }

  Context<Device::cpu> ctx_;
  const RowKernel& kernel_;
  int64_t length_;
  int64_t segments_ = segments_in(length_);
  Nest outer_;  // The loops around the row.
  bool splits_rows_;
  int64_t capacity_;  // In rows.
  const NestedTensor* tensors_ = nullptr;
  Tile tile_;
  Finding* findings_;  // For each segment and row.
  void* buffers_[kMostNestedTensors];
  void* stored_[kMostNestedTensors]{};  // The rows that a buffer stands for.
  bool is_moved_[kMostNestedTensors];
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
