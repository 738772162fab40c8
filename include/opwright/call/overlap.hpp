// Tells exactly whether elements share memory, also where tensors interleave.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether some sum of steps, each taken any number of times up to its limit, lands in a range.
class StepSearch {
 public:
  /// Allows the multiples of `step` from `least` to `most`.
  void add(int64_t step, int64_t least, int64_t most) {
    start_ += step * (step < 0 ? most : least);
    if (step == 0 || least == most) return;
    // Merging equal steps makes slices of one tensor a matter of a few tries.
    const auto same = std::ranges::find(steps_, std::abs(step), &Step::size);
    (same != steps_.end() ? *same : steps_.emplace_back(Step{std::abs(step)})).limit +=
        most - least;
  }

  /// The range includes both ends. A search that takes too long says true.
  bool reaches(int64_t low, int64_t high) {
    std::ranges::sort(steps_, {}, &Step::size);
    int64_t reach = 0;
    int64_t divisor = 0;
    for (Step& step : steps_) {
      step.finer_reach = reach;
      reach += step.size * step.limit;
      step.divisor = divisor = std::gcd(divisor, step.size);
    }
    return search(steps_.size(), low - start_, high - start_);
  }

 private:
  struct Step {
    int64_t size;
    int64_t limit = 0;
    int64_t finer_reach = 0;  // The largest sum of all smaller steps.
    int64_t divisor = 0;      // Of this and all smaller steps.
  };

  /// With the `count` smallest steps.
  bool search(size_t count, int64_t low, int64_t high) {
    if (high < 0) return false;
    if (low <= 0 || --tries_left_ < 0) return true;
    if (count == 0) return false;
    const Step& step = steps_[count - 1];
    if (high / step.divisor * step.divisor < low) return false;
    const int64_t least =
        (std::max<int64_t>(low - step.finer_reach, 0) + step.size - 1) / step.size;
    for (int64_t times = std::min(step.limit, high / step.size); times >= least; --times) {
      if (search(count - 1, low - times * step.size, high - times * step.size)) return true;
    }
    return false;
  }

  std::vector<Step> steps_;
  int64_t start_ = 0;
  int64_t tries_left_ = 4'000'000;
};

/// The addresses from a tensor's lowest byte to behind its highest.
struct Bounds {
  explicit Bounds(const TensorRef& tensor)
      : begin(reinterpret_cast<intptr_t>(tensor.data)), end(begin + tensor.item_bytes) {
    for (size_t d = 0; d < tensor.rank(); ++d) {
      const int64_t reach = tensor.byte_stride(d) * (tensor.sizes[d] - 1);
      (reach < 0 ? begin : end) += reach;
    }
  }

  intptr_t begin;
  intptr_t end;
};

inline bool share_memory(const TensorRef& a, const TensorRef& b) {
  if (a.buffer != b.buffer || element_count(a.sizes) == 0 || element_count(b.sizes) == 0) {
    return false;
  }
  const Bounds first(a);
  const Bounds second(b);
  if (first.end <= second.begin || second.end <= first.begin) return false;

  // The offset of an element of `a`, less that of an element of `b`.
  StepSearch offsets;
  for (size_t d = 0; d < a.rank(); ++d) offsets.add(a.byte_stride(d), 0, a.sizes[d] - 1);
  for (size_t d = 0; d < b.rank(); ++d) offsets.add(-b.byte_stride(d), 0, b.sizes[d] - 1);
  const int64_t distance = reinterpret_cast<intptr_t>(b.data) - reinterpret_cast<intptr_t>(a.data);
  return offsets.reaches(distance - a.item_bytes + 1, distance + b.item_bytes - 1);
}

/// Whether two of its elements share memory, as after expand or unfold.
inline bool overlaps_itself(const TensorRef& tensor) {
  if (tensor.is_contiguous()) return false;
  // `d` is the first dimension in which the indices of the two differ.
  for (size_t d = 0; d < tensor.rank(); ++d) {
    if (tensor.sizes[d] == 1) continue;
    StepSearch offsets;
    offsets.add(tensor.byte_stride(d), 1, tensor.sizes[d] - 1);
    for (size_t later = d + 1; later < tensor.rank(); ++later) {
      offsets.add(tensor.byte_stride(later), 1 - tensor.sizes[later], tensor.sizes[later] - 1);
    }
    if (offsets.reaches(1 - tensor.item_bytes, tensor.item_bytes - 1)) return true;
  }
  return false;
}

OPWRIGHT_END_DETAIL
