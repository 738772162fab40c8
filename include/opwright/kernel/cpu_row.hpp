// The loops of a Row on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/kernel/cpu_lanes.hpp>
#include <opwright/kernel/cpu_loop.hpp>
#include <opwright/kernel/long_sums.hpp>
#include <opwright/kernel/row_memory.hpp>
#include <opwright/kernel/wrapped_host.hpp>

OPWRIGHT_BEGIN_DETAIL

/// How a long row is cut. That depends only on its length, so threads do not change a sum.
class RowPieces {
 public:
  static constexpr int64_t kMost = 64;
  static constexpr int64_t kShortest = 16384;

  explicit RowPieces(int64_t length)
      : length_(length),
        step_(length <= kMost * kShortest ? kShortest : whole_blocks(length / kMost) + kBlock) {}
  RowPieces(int64_t length, int64_t step) : length_(length), step_(step) {}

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
  CpuRow() = default;
  /// The calling thread runs the row alone.
  explicit CpuRow(RowMemory::Block*& block) : block_(&block) {}
  /// Each loop of the row goes to the host, for its threads or to be watched. The host also gives
  /// the `block`, once a row asks for it.
  CpuRow(RowMemory::Block*& block, const opwright_host& host)
      : block_(&block), host_(&host), is_split_(true) {}

  OPWRIGHT_DETAIL_FLAT RowMemory::Block& own_block() const {
    if (is_split_ && *block_ == nullptr) {
      *block_ = static_cast<RowMemory::Block*>(host_->allocate(host_->self, RowMemory::kBytes));
      if (*block_ == nullptr) fail({"no memory for row.local"});
    }
    return **block_;
  }

  template <class Function>
  OPWRIGHT_DETAIL_FLAT void each(int64_t n, const Function& f) const {
    if (!is_split_) return each_in_lanes(0, n, f);
    const RowPieces pieces = watches_rows(*host_) ? RowPieces(n, 1) : RowPieces(n);
    hand_over(OPWRIGHT_ROW_EACH, pieces.count(),
              [&](int64_t piece) { each_in_lanes(pieces.begin(piece), pieces.end(piece), f); });
  }

  template <class Value, class Function, class Combine>
  OPWRIGHT_DETAIL_FLAT Value reduce(int64_t n, Value total, const Function& f,
                                    const Combine& combine) const {
    const RowPieces pieces(n);
    const auto of_piece = [&](int64_t piece) OPWRIGHT_DETAIL_THIN {
      const auto of_block = [&](int64_t first, int64_t last) {
        return reduce_in_lanes<Value>(first, last, f, combine);
      };
      return reduce_blocks<Value>(pieces.begin(piece), pieces.end(piece), RowPieces::kShortest,
                                  of_block, combine);
    };
    if (is_split_) {
      Value totals[RowPieces::kMost];  // NOLINT(modernize-avoid-c-arrays)
      hand_over(
          OPWRIGHT_ROW_PIECES, pieces.count(),
          [&](int64_t piece) { totals[piece] = of_piece(piece); }, totals, sizeof(totals));
      for (int64_t piece = 0; pieces.has(piece); ++piece) total = combine(total, totals[piece]);
      return total;
    }
    for (int64_t piece = 0; pieces.has(piece); ++piece) total = combine(total, of_piece(piece));
    return total;
  }

  template <class Value, class Function, class Combine, class Write>
  OPWRIGHT_DETAIL_FLAT Value scan(int64_t n, Value start, const Function& f, const Combine& combine,
                                  const Write& write) const {
    RunningTotal<Value> before(start);
    const auto scan_blocks = [&] {
      for (int64_t first = 0; first < n; first += kTermsInBlock) {
        const Value earlier = before.value();
        Value block{};
        for (int64_t j = first; j < n && j < first + kTermsInBlock; ++j) {
          const auto term = static_cast<Value>(f(j));
          block = j == first ? term : static_cast<Value>(combine(block, term));
          const Value so_far = combine(earlier, block);
          write(j, so_far);
        }
        before.add(block, combine);
      }
    };
    once(scan_blocks, &before, sizeof(before));
    return before.value();
  }

  template <class Function>
  OPWRIGHT_DETAIL_FLAT void once(const Function& f, const void* result = nullptr,
                                 size_t result_bytes = 0) const {
    if (is_split_) {
      hand_over(OPWRIGHT_ROW_PIECES, 1, [&](int64_t /*piece*/) { f(); }, result, result_bytes);
    } else {
      f();
    }
  }

 private:
  template <class Work>
  OPWRIGHT_DETAIL_FLAT static void run_pieces(const void* work, int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) (*static_cast<const Work*>(work))(piece);
  }

  /// Calls `work(piece)` for `count` pieces. `result` is the variable of ours that they write to.
  template <class Work>
  OPWRIGHT_DETAIL_FLAT void hand_over(opwright_row_work_kind kind, int64_t count, const Work& work,
                                      const void* result = nullptr, size_t result_bytes = 0) const {
    const RangeFunction run = Clones<&run_pieces<Work>>::usual();
    if (watches_rows(*host_)) {
      CpuLoop::run_watched(*host_, kind, count, run, &work, result, result_bytes);
    } else {
      CpuLoop::run(*host_, count, 1, run, &work);
    }
  }

  RowMemory::Block** block_ = nullptr;
  const opwright_host* host_ = nullptr;
  bool is_split_ = false;  // A constant where the row is made, so only one path is compiled there.
};

OPWRIGHT_END_DETAIL
