// Lists of tensors, and the loop over all their elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <opwright/kernel/row.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// A list of In, InOut or Out. All lists of an op have one length, and their sizes match position
/// by position. It is cheap to copy, and works in device code too.
template <class Item>
class OPWRIGHT_VISIBLE List {
 public:
  using value_type = Item;  ///< An In, InOut or Out.

  /// Made by opwright, from the same views in the CPU's memory and in the device's.
  List(const Item* on_cpu, const Item* on_device, int64_t size)
      : on_cpu_(on_cpu), on_device_(on_device), size_(size) {}

  /// The number of tensors.
  OPWRIGHT_HD int64_t size() const { return size_; }

  /// One of them.
  OPWRIGHT_HD const Item& operator[](int64_t k) const { return begin()[k]; }

  /// For a loop over them.
  OPWRIGHT_HD const Item* begin() const {
    OPWRIGHT_DETAIL_ON_DEVICE(return on_device_, return on_cpu_);
  }

  /// Likewise.
  OPWRIGHT_HD const Item* end() const { return begin() + size_; }

 private:
  const Item* on_cpu_;
  [[maybe_unused]] const Item* on_device_;
  int64_t size_;
};

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

/// Cuts all tensors of a list into pieces, which are the rows of one loop.
template <class Item, class Body>
struct ListLoop {
  static constexpr int64_t kPiece = 4096;

  template <class Context>
  static void run(const Context& ctx, const List<Item>& list, const Body& body) {
    std::vector<int64_t> starts{0};
    for (const Item& item : list) {
      starts.push_back(starts.back() + (item.numel() + kPiece - 1) / kPiece);
    }
    ctx.for_each_row(starts.back(), ListLoop{list, body, ctx.on_device(starts)}, kPiece);
  }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void operator()(Row row) const {
    int64_t k = 0;
    for (int64_t end = list.size(); end - k > 1;) {
      const int64_t middle = (k + end) / 2;
      (starts[middle] <= row.index() ? k : end) = middle;
    }
    const int64_t first = (row.index() - starts[k]) * kPiece;
    const int64_t left = list[k].numel() - first;
    row.each(left < kPiece ? left : kPiece, [&](int64_t j) { body(k, first + j); });
  }

  List<Item> list;
  Body body;
  const int64_t* starts;  // The first piece of each tensor.
};

OPWRIGHT_END_DETAIL
