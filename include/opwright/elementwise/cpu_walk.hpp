// Walks the loops of an elementwise call on one CPU thread, in strips.
//
// Only the loop over a strip knows the formula, and it sees nothing but whole blocks of adjacent
// elements. A tensor that is strided, repeated or at a ragged end passes through a small buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/elementwise/nest.hpp>
#include <opwright/kernel/vectors.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr size_t kMostFormulaInputs = 12;
inline constexpr size_t kMostNestedTensors = 2 * kMostFormulaInputs + 1;

/// What the walk needs of a kernel.
struct StripKernel {
  /// Takes a pointer per tensor.
  void (*run)(const void* formula, void* const* tensors, int64_t count);
  /// Copies elements that lie `stride` apart.
  void (*gather)(void* to, const void* from, int64_t offset, int64_t stride, int64_t count);
  /// Adds elements to as many sums, or with a `stride` of 0 to one. Null if no result is summed.
  void (*add)(void* sums, const void* from, int64_t offset, int64_t stride, int64_t count);
  /// Null unless `run` leaves its results unrounded, as terms of sums must be. It then stores those
  /// that are no sums.
  void (*round)(void* to, const void* from, int64_t count);
  const void* formula;
  size_t inputs;
  size_t tensors;
  int64_t item_bytes;
  int64_t buffered_bytes;  // Of a result that `run` writes.
};

// NOLINTBEGIN(modernize-avoid-c-arrays): these stay uninitialised, and quick to compile.
class CpuWalk {
 public:
  /// The `data` of a result that is summed points to the sums.
  CpuWalk(const StripKernel& kernel, const NestedTensor* tensors)
      : kernel_(kernel), tensors_(tensors), nest_(tensors[0].sizes) {
    for (size_t k = 0; k < kernel.tensors; ++k) {
      is_dense_[k] = tensors[k].data != nullptr && nest_.is_dense(tensors[k].strides);
      all_dense_ = all_dense_ && is_dense_[k];
    }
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
      if (is_whole && is_dense_[k] && (is_input || kernel_.round == nullptr)) {
        pointers[k] = at(tensor.data, first);
      } else if (is_whole && is_input && is_in_one_row && tensor.strides[0] == 1) {
        pointers[k] = at(tensor.data, offset_of(first, tensor.strides));
      } else {
        pointers[k] = buffer(k);
        if (is_input) transfer(k, first, count);
        // The rest of the block repeats an element, which is safe for any formula.
        if (is_input && !is_whole)
          kernel_.gather(at(buffer(k), count), buffer(k), 0, 0, kBlock - count);
      }
    }
    kernel_.run(kernel_.formula, pointers, is_whole ? count : kBlock);
    for (size_t k = kernel_.inputs; k < kernel_.tensors; ++k) {
      if (tensors_[k].data == nullptr) continue;
      if (!is_dense_[k]) {
        transfer(k, first, count);
      } else if (kernel_.round != nullptr) {
        kernel_.round(at(tensors_[k].data, first), buffer(k), count);
      } else if (!is_whole) {
        kernel_.gather(at(tensors_[k].data, first), buffer(k), 0, 1, count);
      }
    }
  }

  /// Fills the buffer of an input, or adds that of a result to its sums, row by row.
  OPWRIGHT_DETAIL_NO_INLINE void transfer(size_t k, int64_t first, int64_t count) {
    const auto& [data, sizes, strides] = tensors_[k];
    if (is_dense_[k]) return kernel_.gather(buffer(k), data, first, 1, count);
    int64_t offset = offset_of(first, strides);
    int64_t column = first % sizes[0];
    int64_t row = nest_.depth > 1 ? first / sizes[0] % sizes[1] : 0;
    for (int64_t done = 0; done < count; column = 0) {
      const int64_t length = sizes[0] - column < count - done ? sizes[0] - column : count - done;
      if (k < kernel_.inputs) {
        kernel_.gather(at(buffer(k), done), data, offset, strides[0], length);
      } else {
        kernel_.add(data, buffer(k) + done * kernel_.buffered_bytes, offset, strides[0], length);
      }
      done += length;
      if (++row < sizes[1]) {
        offset += strides[1] - column * strides[0];
      } else {
        row = 0;
        offset = offset_of(first + done, strides);
      }
    }
  }

  OPWRIGHT_DETAIL_NO_INLINE int64_t offset_of(int64_t turn, const int64_t* strides) const {
    int64_t offset = 0;
    for (int d = 0; d < nest_.depth; turn /= nest_.sizes[d++]) {
      offset += turn % nest_.sizes[d] * strides[d];
    }
    return offset;
  }

  void* at(void* data, int64_t offset) const {
    return static_cast<std::byte*>(data) + offset * kernel_.item_bytes;
  }

  std::byte* buffer(size_t k) {
    return buffers_ + static_cast<int64_t>(k) * capacity_ * kernel_.buffered_bytes;
  }

  const StripKernel& kernel_;
  const NestedTensor* tensors_;
  Nest nest_;
  int64_t capacity_ =
      whole_blocks(kBufferBytes / kernel_.buffered_bytes / static_cast<int64_t>(kernel_.tensors));
  bool all_dense_ = true;
  bool is_dense_[kMostNestedTensors];
  alignas(64) std::byte buffers_[kBufferBytes];
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
