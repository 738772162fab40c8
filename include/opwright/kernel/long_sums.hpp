// Combines many values in blocks. In one running float, each term would lose more of its digits as
// the total grows, and from 2^24 equal terms on, all of them.
#pragma once

#include <cstdint>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// How many terms are combined one after the other.
inline constexpr int64_t kTermsInBlock = 256;

/// Combines `reduce(first, last)` for the blocks from `begin` to `end`, which is later.
template <class Value, class Reduce, class Combine>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Value reduce_blocks(int64_t begin, int64_t end, int64_t block,
                                                     const Reduce& reduce, const Combine& combine) {
  Value total{};
  for (int64_t first = begin; first < end; first += block) {
    const Value part = reduce(first, end - first > block ? first + block : end);
    total = first == begin ? part : static_cast<Value>(combine(total, part));
  }
  return total;
}

/// The total of a scan's blocks so far. It keeps their order, and combines them in groups.
template <class Value>
class RunningTotal {
 public:
  OPWRIGHT_HD explicit RunningTotal(const Value& start)
      : total_(start), whole_groups_(start), group_(start) {}

  OPWRIGHT_HD const Value& value() const { return total_; }

  template <class Combine>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void add(const Value& block, const Combine& combine) {
    group_ = blocks_ == 0 ? block : static_cast<Value>(combine(group_, block));
    total_ = combine(whole_groups_, group_);
    blocks_ = (blocks_ + 1) % kBlocksInGroup;
    if (blocks_ == 0) whole_groups_ = total_;
  }

 private:
  static constexpr int kBlocksInGroup = 512;

  Value total_;
  Value whole_groups_;
  Value group_;
  int blocks_ = 0;  // In `group_`.
};

OPWRIGHT_END_DETAIL
