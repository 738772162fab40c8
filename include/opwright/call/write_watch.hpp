// What a debug build checks after a kernel: that it has filled each Out, and changed no In.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/call/watched_call.hpp>

OPWRIGHT_BEGIN_DETAIL

/// For a call that has been launched once, with the usual mark.
class WriteWatch {
 public:
  explicit WriteWatch(const WatchedCall& call) : call_(call) {}

  void check_inputs() const {
    for (size_t i = 0; i < call_.arguments().size(); ++i) {
      const WatchedTensor& argument = call_.arguments()[i];
      if (argument.slot.param.mutated) continue;
      const Snapshot after(call_.memory(), argument.tensor);
      if (const int64_t flat = after.first_difference(call_.before()[i]); flat >= 0) {
        fail({"the kernel writes to ", argument.element_text(flat),
              ", which is an In. Declare it as InOut"});
      }
    }
  }

  /// A kernel may also mean to write the mark, so where one is left, it runs again with another.
  void check_results() const {
    const std::vector<Snapshot> first = call_.snapshots(call_.results());
    if (!find_unwritten(first, WatchedCall::kMark)) return;
    call_.launch(kSecondMark);
    if (const auto element = find_unwritten(first, kSecondMark)) {
      fail({"the kernel does not write ", *element, ". Write every element, or say zeroed"});
    }
  }

 private:
  // Like the first, it outlasts the addition of a small number.
  static constexpr char kSecondMark = '\xFE';

  /// An element that had the first mark in `first`, and has `mark` now.
  std::optional<std::string> find_unwritten(const std::vector<Snapshot>& first, char mark) const {
    const auto is_all = [](std::string_view bytes, char byte) {
      return bytes.find_first_not_of(byte) == std::string_view::npos;
    };
    for (size_t i = 0; i < first.size(); ++i) {
      const WatchedTensor& result = call_.results()[i];
      const Snapshot now(call_.memory(), result.tensor);
      for (int64_t flat = 0, end = elements_to_write(result); flat < end; ++flat) {
        if (is_all(first[i][flat], WatchedCall::kMark) && is_all(now[flat], mark)) {
          return result.element_text(flat);
        }
      }
    }
    return std::nullopt;
  }

  int64_t elements_to_write(const WatchedTensor& result) const {
    const Frame& frame = call_.frame();
    const Param& param = result.slot.param;
    const Extents sizes = result.tensor.sizes;
    if (call_.is_zeroed(param) || !frame.is_wanted(param)) return 0;
    if (param.cut_to == kNone) return element_count(sizes);
    int64_t rows = 0;
    call_.memory().fetch(&rows, frame.value(frame.op().results[param.cut_to]).data, sizeof(rows));
    return std::clamp<int64_t>(rows, 0, sizes[0]) * element_count(sizes.subspan(1));
  }

  const WatchedCall& call_;
};

OPWRIGHT_END_DETAIL
