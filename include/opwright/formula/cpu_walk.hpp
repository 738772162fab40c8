// Walks the loops of an elementwise call on one CPU thread, in strips.
//
// Only the loop over a strip knows the formula, and it sees nothing but whole blocks of adjacent
// elements. A tensor that is strided, repeated or at a ragged end passes through a small buffer.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/formula/cpu_mover.hpp>
#include <opwright/formula/nest.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What the walk needs of a kernel.
struct StripKernel {
  /// Takes a pointer per tensor.
  void (*run)(const void* formula, void* const* tensors, int64_t count);
  const void* formula;
  const Mover* movers;
  size_t inputs;
  size_t tensors;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): these stay uninitialised, and quick to compile.
class CpuWalk {
 public:
  /// The `data` of a result that is summed points to the sums.
  CpuWalk(const StripKernel& kernel, const NestedTensor* tensors)
      : kernel_(kernel), tensors_(tensors), nest_(tensors[0].sizes) {
    int64_t bytes = 0;
    for (size_t k = 0; k < kernel.tensors; ++k) {
      is_dense_[k] = tensors[k].data != nullptr && nest_.is_dense(tensors[k].strides);
      all_dense_ = all_dense_ && is_dense_[k] && kernel.movers[k].is_direct;
      starts_[k] = bytes;
      bytes += kernel.movers[k].buffered_bytes;
    }
    capacity_ = whole_blocks(kBufferBytes / bytes);
  }

  /// Covers these turns of the innermost loop.
  OPWRIGHT_DETAIL_NO_INLINE void run(int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t column = all_dense_ ? 0 : begin % nest_.sizes[0];
      int64_t count = end - begin;
      if (!all_dense_) {
        // In a long row, a strip that stops at its end needs no buffer for most tensors.
        const int64_t row_left = nest_.sizes[0] - column;
        if (nest_.sizes[0] >= kLongRow && row_left < count) count = row_left;
        if (capacity_ < count) count = capacity_;
      }
      if (count > kBlock) count = whole_blocks(count);
      run_strip(begin, count, !all_dense_ && column + count <= nest_.sizes[0]);
      begin += count;
    }
  }

 private:
  // Small enough for the first-level cache.
  static constexpr int64_t kBufferBytes = 16384;
  static constexpr int64_t kLongRow = 256;

  void run_strip(int64_t first, int64_t count, bool is_in_one_row) {
    const bool is_whole = count >= kBlock;
    void* pointers[kMostNestedTensors];
    for (size_t k = 0; k < kernel_.tensors; ++k) {
      const bool is_input = k < kernel_.inputs;
      const NestedTensor& tensor = tensors_[k];
      const Mover& mover = kernel_.movers[k];
      if (is_whole && is_dense_[k] && mover.is_direct) {
        pointers[k] = mover.stored(tensor.data, first);
      } else if (is_whole && is_input && is_in_one_row && tensor.strides[0] == 1) {
        pointers[k] = mover.stored(tensor.data, nest_.offset_of(first, tensor.strides));
      } else {
        pointers[k] = buffer(k, 0);
        if (is_input) transfer(k, first, count);
        // The rest of the block repeats an element, which is safe for any formula.
        if (is_input && !is_whole) mover.move(buffer(k, count), 1, buffer(k, 0), 0, kBlock - count);
      }
    }
    kernel_.run(kernel_.formula, pointers, is_whole ? count : kBlock);
    for (size_t k = kernel_.inputs; k < kernel_.tensors; ++k) {
      if (tensors_[k].data != nullptr && pointers[k] == buffer(k, 0)) transfer(k, first, count);
    }
  }

  /// Fills the buffer of an input, or empties that of a result, row by row.
  OPWRIGHT_DETAIL_NO_INLINE void transfer(size_t k, int64_t first, int64_t count) {
    const int64_t* const sizes = nest_.sizes;
    const int64_t* const strides = tensors_[k].strides;
    const Mover& mover = kernel_.movers[k];
    const auto move = [&](int64_t done, int64_t offset, int64_t stride, int64_t length) {
      void* const stored = mover.stored(tensors_[k].data, offset);
      k < kernel_.inputs ? mover.move(buffer(k, done), 1, stored, stride, length)
                         : mover.move(stored, stride, buffer(k, done), 1, length);
    };
    if (is_dense_[k]) return move(0, first, 1, count);
    int64_t offset = nest_.offset_of(first, strides);
    int64_t column = first % sizes[0];
    int64_t row = nest_.depth > 1 ? first / sizes[0] % sizes[1] : 0;
    for (int64_t done = 0; done < count; column = 0) {
      const int64_t length = min(sizes[0] - column, count - done);
      move(done, offset, strides[0], length);
      done += length;
      if (++row < sizes[1]) {
        offset += strides[1] - column * strides[0];
      } else {
        row = 0;
        offset = nest_.offset_of(first + done, strides);
      }
    }
  }

  void* buffer(size_t k, int64_t element) {
    return kernel_.movers[k].buffered(buffers_ + starts_[k] * capacity_, element);
  }

  const StripKernel& kernel_;
  const NestedTensor* tensors_;
  Nest nest_;
  int64_t capacity_;
  bool all_dense_ = true;
  bool is_dense_[kMostNestedTensors];
  int64_t starts_[kMostNestedTensors];  // Of the buffers, in bytes for each element that they hold.
  alignas(64) std::byte buffers_[kBufferBytes];
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
