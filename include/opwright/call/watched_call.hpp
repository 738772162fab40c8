// The tensors of a call that is watched: it can be run again, and its memory be compared.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/call/device_memory.hpp>
#include <opwright/call/overlap.hpp>
#include <opwright/call/services.hpp>

OPWRIGHT_BEGIN_DETAIL

/// From a tensor's lowest byte to its highest.
inline std::span<std::byte> memory_of(const TensorRef& tensor) {
  const Bounds bounds(tensor);
  return {tensor.data - (reinterpret_cast<intptr_t>(tensor.data) - bounds.begin),
          static_cast<size_t>(bounds.end - bounds.begin)};
}

/// A copy on the CPU of a tensor as a kernel sees it.
class Snapshot {
 public:
  Snapshot(const DeviceMemory& memory, const TensorRef& tensor)
      : tensor_(tensor), bytes_(original_.size(), '\0') {
    memory.fetch(bytes_.data(), original_.data(), bytes_.size());
  }

  void restore(const DeviceMemory& memory) const {
    memory.copy(original_.data(), bytes_.data(), bytes_.size());
  }

  /// The bytes of the element at a flat index.
  std::string_view operator[](int64_t flat) const {
    int64_t offset = tensor_.data - original_.data();
    for (size_t d = tensor_.rank(); d-- > 0; flat /= tensor_.sizes[d]) {
      offset += flat % tensor_.sizes[d] * tensor_.byte_stride(d);
    }
    return {bytes_.data() + offset, static_cast<size_t>(tensor_.item_bytes)};
  }

  /// The flat index of the first element that differs, or -1.
  int64_t first_difference(const Snapshot& other) const {
    const int64_t count = bytes_ == other.bytes_ ? 0 : element_count(tensor_.sizes);
    for (int64_t flat = 0; flat < count; ++flat) {
      if ((*this)[flat] != other[flat]) return flat;
    }
    return -1;
  }

 private:
  TensorRef tensor_;
  std::span<std::byte> original_ = memory_of(tensor_);
  std::string bytes_;
};

struct WatchedTensor {
  /// As in `out[2, 0] of [3, 4]`.
  std::string element_text(int64_t flat) const {
    const Extents sizes = tensor.sizes;
    std::vector<int64_t> index(sizes.size());
    for (size_t d = sizes.size(); d-- > 0; flat /= sizes[d]) index[d] = flat % sizes[d];
    return concat({slot.name(), sizes_text(index), " of ", sizes_text(sizes)});
  }

  Slot slot;
  TensorRef tensor;
};

class WatchedCall {
 public:
  /// It is NaN in every floating type.
  static constexpr char kMark = '\xFF';

  WatchedCall(const Frame& frame, Services& services)
      : frame_(frame),
        services_(services),
        memory_(frame.op().uses_hip, services.device(),
                services.device().has_stream ? services.stream() : GpuQueue()) {
    for (const Param& param : frame.op().arguments) add(arguments_, param);
    for (const Param& param : frame.op().results) add(results_, param);
    before_ = snapshots(arguments_);
  }

  const Frame& frame() const { return frame_; }
  const DeviceKind& device() const { return services_.device(); }
  const DeviceMemory& memory() const { return memory_; }
  const std::vector<WatchedTensor>& arguments() const { return arguments_; }
  const std::vector<WatchedTensor>& results() const { return results_; }
  /// The arguments as they were given.
  const std::vector<Snapshot>& before() const { return before_; }

  /// The results, and the arguments that are mutated.
  std::vector<WatchedTensor> written() const {
    std::vector<WatchedTensor> tensors(results_);
    for (const WatchedTensor& argument : arguments_) {
      if (argument.slot.param.mutated) tensors.push_back(argument);
    }
    return tensors;
  }

  std::vector<Snapshot> snapshots(const std::vector<WatchedTensor>& tensors) const {
    std::vector<Snapshot> all;
    all.reserve(tensors.size());
    for (const WatchedTensor& each : tensors) all.emplace_back(memory_, each.tensor);
    return all;
  }

  bool is_zeroed(const Param& result) const {
    return frame_.kernel().has(result, OPWRIGHT_PARAM_ZEROED);
  }

  /// Runs the kernel on the arguments as they were given, with `mark` in each byte of its results.
  void launch(char mark = kMark) const {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].slot.param.mutated) before_[i].restore(memory_);
    }
    for (const auto& [slot, tensor] : results_) {
      const auto byte = static_cast<unsigned char>(is_zeroed(slot.param) ? '\0' : mark);
      memory_.fill(tensor.data, byte, tensor.bytes());
    }
    services_.launch(frame_);
  }

 private:
  void add(std::vector<WatchedTensor>& list, const Param& param) const {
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

  const Frame& frame_;
  Services& services_;
  DeviceMemory memory_;
  std::vector<WatchedTensor> arguments_;
  std::vector<WatchedTensor> results_;
  std::vector<Snapshot> before_;
};

OPWRIGHT_END_DETAIL
