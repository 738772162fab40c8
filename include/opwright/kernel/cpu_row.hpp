// The loops of a Row on the CPU.
#pragma once

#include <cstdint>

#include <opwright/kernel/cpu_lanes.hpp>
#include <opwright/kernel/cpu_loop.hpp>

OPWRIGHT_BEGIN_DETAIL

/// How a long row is cut. That depends only on its length, so threads do not change a sum.
class RowPieces {
 public:
  static constexpr int64_t kMost = 64;
  static constexpr int64_t kShortest = 16384;

  explicit RowPieces(int64_t length)
      : length_(length),
        step_(length <= kMost * kShortest ? kShortest : whole_blocks(length / kMost) + kBlock) {}

  int64_t count() const { return length_ > 0 ? (length_ - 1) / step_ + 1 : 0; }
  bool has(int64_t piece) const { return piece * step_ < length_; }
  int64_t begin(int64_t piece) const { return has(piece) ? piece * step_ : length_; }
  int64_t end(int64_t piece) const { return begin(piece + 1); }

 private:
  int64_t length_;
  int64_t step_;
};

class CpuRow {
 public:
  /// The calling thread runs the row alone.
  CpuRow() = default;
  /// Each loop of the row goes to the host's threads.
  explicit CpuRow(const opwright_host& host) : host_(&host), is_split_(true) {}

  template <class Function>
  OPWRIGHT_DETAIL_FLAT void each(int64_t n, const Function& f) const {
    if (!is_split_) return each_in_lanes(0, n, f);
    const RowPieces pieces(n);
    split(pieces, [&](int64_t piece) { each_in_lanes(pieces.begin(piece), pieces.end(piece), f); });
  }

  template <class Value, class Function, class Combine>
  OPWRIGHT_DETAIL_FLAT Value reduce(int64_t n, Value total, const Function& f,
                                    const Combine& combine) const {
    const RowPieces pieces(n);
    if (is_split_) {
      Value totals[RowPieces::kMost];  // NOLINT(modernize-avoid-c-arrays)
      split(pieces, [&](int64_t piece) {
        totals[piece] = reduce_in_lanes<Value>(pieces.begin(piece), pieces.end(piece), f, combine);
      });
      for (int64_t piece = 0; pieces.has(piece); ++piece) total = combine(total, totals[piece]);
      return total;
    }
    for (int64_t piece = 0; pieces.has(piece); ++piece) {
      total = combine(total,
                      reduce_in_lanes<Value>(pieces.begin(piece), pieces.end(piece), f, combine));
    }
    return total;
  }

  template <class Value, class Function, class Combine, class Write>
  OPWRIGHT_DETAIL_FLAT Value scan(int64_t n, Value total, const Function& f, const Combine& combine,
                                  const Write& write) const {
    for (int64_t j = 0; j < n; ++j) {
      total = combine(total, static_cast<Value>(f(j)));
      write(j, static_cast<const Value&>(total));
    }
    return total;
  }

  template <class Function>
  OPWRIGHT_DETAIL_FLAT void once(const Function& f) const {
    f();
  }

 private:
  template <class Work>
  OPWRIGHT_DETAIL_FLAT static void run_pieces(const void* work, int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) (*static_cast<const Work*>(work))(piece);
  }

  template <class Work>
  OPWRIGHT_DETAIL_FLAT void split(const RowPieces& pieces, const Work& work) const {
    CpuLoop::run(*host_, pieces.count(), 1, Clones<&run_pieces<Work>>::usual(), &work);
  }

  const opwright_host* host_ = nullptr;
  bool is_split_ = false;  // A constant where the row is made, so only one path is compiled there.
};

OPWRIGHT_END_DETAIL
