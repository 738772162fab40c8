// What a debug build checks around a kernel: that it fills each Out, and changes no In.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/call/adapter.hpp>
#include <opwright/call/device_memory.hpp>
#include <opwright/call/overlap.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A copy on the CPU of a tensor as a kernel sees it.
class Snapshot {
 public:
  Snapshot(const DeviceMemory& memory, const TensorRef& tensor)
      : tensor_(tensor), bytes_(static_cast<size_t>(bounds_.end - bounds_.begin), '\0') {
    memory.fetch(bytes_.data(), lowest(), bytes_.size());
  }

  void restore(const DeviceMemory& memory) const {
    memory.copy(lowest(), bytes_.data(), bytes_.size());
  }

  /// The bytes of the element at a flat index.
  std::string_view operator[](int64_t flat) const {
    int64_t offset = tensor_.data - lowest();
    for (size_t d = tensor_.rank(); d-- > 0; flat /= tensor_.sizes[d]) {
      offset += flat % tensor_.sizes[d] * tensor_.byte_stride(d);
    }
    return {bytes_.data() + offset, static_cast<size_t>(tensor_.item_bytes)};
  }

  /// Also of the memory between the elements.
  bool operator==(const Snapshot& other) const { return bytes_ == other.bytes_; }

 private:
  std::byte* lowest() const {
    return tensor_.data - (reinterpret_cast<intptr_t>(tensor_.data) - bounds_.begin);
  }

  TensorRef tensor_;
  Bounds bounds_{tensor_};
  std::string bytes_;
};

/// Results are filled with a mark first. A kernel may also mean to write that value, so where one
/// is left, it runs again with another.
class WriteWatch {
 public:
  WriteWatch(const Frame& frame, Adapter& adapter)
      : frame_(frame),
        adapter_(adapter),
        memory_(frame.op().uses_hip, adapter.device(),
                adapter.device().has_stream ? adapter.stream().handle : nullptr) {
    for (const Param& param : frame.op().arguments) add(arguments_, param);
    for (const Param& param : frame.op().results) add(results_, param);
    for (const Watched& argument : arguments_) before_.emplace_back(memory_, argument.tensor);
  }

  void launch() {
    launch_with(kFirstMark);
    check_inputs();
    std::vector<Snapshot> first;
    first.reserve(results_.size());
    for (const Watched& result : results_) first.emplace_back(memory_, result.tensor);
    if (!find_unwritten(first, kFirstMark)) return;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].slot.param.mutated) before_[i].restore(memory_);
    }
    launch_with(kSecondMark);
    if (const auto element = find_unwritten(first, kSecondMark)) {
      fail({"the kernel does not write ", *element, ". Write every element, or say zeroed"});
    }
  }

 private:
  struct Watched {
    Slot slot;
    TensorRef tensor;
  };

  // The first is NaN in every floating type, and both outlast the addition of a small number.
  static constexpr char kFirstMark = '\xFF';
  static constexpr char kSecondMark = '\xFE';

  void add(std::vector<Watched>& list, const Param& param) const {
    if (!param.type.holds_tensors()) return;
    const opwright_value& value = frame_.value(param);
    const auto add_one = [&](Slot slot, const opwright_value& view) {
      if (view.present == 0 || view.count == 0) return;
      list.push_back({slot, describe_view(view, frame_.kernel().dtype(param), param.shape)});
    };
    if (!param.is_tensor_list()) return add_one({param}, value);
    for (size_t k = 0; k < static_cast<size_t>(value.count); ++k)
      add_one({param, k}, value.items[k]);
  }

  bool is_zeroed(const Param& result) const {
    return frame_.kernel().has(result, OPWRIGHT_PARAM_ZEROED);
  }

  void launch_with(char mark) const {
    for (const auto& [slot, tensor] : results_) {
      const auto byte = static_cast<unsigned char>(is_zeroed(slot.param) ? '\0' : mark);
      memory_.fill(tensor.data, byte, tensor.bytes());
    }
    adapter_.launch(frame_);
  }

  void check_inputs() const {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const auto& [slot, tensor] = arguments_[i];
      if (slot.param.mutated) continue;
      const Snapshot after(memory_, tensor);
      const int64_t count = after == before_[i] ? 0 : element_count(tensor.sizes);
      for (int64_t flat = 0; flat < count; ++flat) {
        if (after[flat] == before_[i][flat]) continue;
        fail({"the kernel writes to ", element_text(arguments_[i], flat),
              ", which is an In. Declare it as InOut"});
      }
    }
  }

  /// An element that had the first mark in `first`, and has `mark` now.
  std::optional<std::string> find_unwritten(const std::vector<Snapshot>& first, char mark) const {
    const auto is_all = [](std::string_view bytes, char byte) {
      return bytes.find_first_not_of(byte) == std::string_view::npos;
    };
    for (size_t i = 0; i < results_.size(); ++i) {
      const Snapshot now(memory_, results_[i].tensor);
      for (int64_t flat = 0, end = elements_to_write(results_[i]); flat < end; ++flat) {
        if (is_all(first[i][flat], kFirstMark) && is_all(now[flat], mark)) {
          return element_text(results_[i], flat);
        }
      }
    }
    return std::nullopt;
  }

  int64_t elements_to_write(const Watched& result) const {
    const Param& param = result.slot.param;
    const Extents sizes = result.tensor.sizes;
    if (is_zeroed(param) || !frame_.is_wanted(param)) return 0;
    if (param.cut_to == kNone) return element_count(sizes);
    int64_t rows = 0;
    memory_.fetch(&rows, frame_.value(frame_.op().results[param.cut_to]).data, sizeof(rows));
    return std::clamp<int64_t>(rows, 0, sizes[0]) * element_count(sizes.subspan(1));
  }

  /// As in `out[2, 0] of [3, 4]`.
  static std::string element_text(const Watched& watched, int64_t flat) {
    const Extents sizes = watched.tensor.sizes;
    std::vector<int64_t> index(sizes.size());
    for (size_t d = sizes.size(); d-- > 0; flat /= sizes[d]) index[d] = flat % sizes[d];
    return concat({watched.slot.name(), sizes_text(index), " of ", sizes_text(sizes)});
  }

  const Frame& frame_;
  Adapter& adapter_;
  DeviceMemory memory_;
  std::vector<Watched> arguments_;
  std::vector<Watched> results_;
  std::vector<Snapshot> before_;  // Of the arguments.
};

OPWRIGHT_OUT_OF_LINE inline void launch_watched(const Frame& frame, Adapter& adapter) {
  WriteWatch(frame, adapter).launch();
}

OPWRIGHT_END_DETAIL
