// One set of questions for every kind of device.
#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

#include <opwright/hosts/torch/compat/device.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// What PyTorch knows about one kind of device. It asks the back end that is registered with
/// PyTorch, so it needs no CUDA or Metal header and also works for out-of-tree devices.
///
///     if (opwright::DeviceInfo(at::kCUDA).supports_bfloat16()) ...
class OPWRIGHT_VISIBLE DeviceInfo {
 public:
  /// Describes the devices of `type`, of which there may be none.
  explicit DeviceInfo(c10::DeviceType type) : type_(type) {}

  /// Whether tensors can be put on such a device.
  bool available() const { return count() > 0; }

  /// How many there are. The CPU counts as one.
  int count() const { return is_host() ? 1 : detail::device_count(type_); }

  /// The index of this thread's current device. Throws if none is available.
  int current() const {
    if (!available()) detail::fail({"no ", c10::DeviceTypeName(type_), " device is available"});
    return is_host() ? 0 : backend().getDevice().index();
  }

  /// Whether a device is available and its tensors can have `dtype`, natively or by emulation.
  bool supports(c10::ScalarType dtype) const {
    if (!available()) return false;
    if (type_ != c10::DeviceType::MPS) return true;
    if (dtype == c10::kBFloat16) return detail::mps_has_bfloat16();
    return dtype != c10::kDouble && dtype != c10::kComplexDouble;
  }

  /// Short for `supports(at::kBFloat16)`.
  bool supports_bfloat16() const { return supports(c10::kBFloat16); }

  /// Waits for all streams of the current device. Throws if none is available.
  void synchronize() const {
    if (!is_host()) {
      const auto index = static_cast<c10::DeviceIndex>(current());
      backend().synchronizeDevice(index);
    }
  }

 private:
  bool is_host() const { return type_ == c10::DeviceType::CPU || type_ == c10::DeviceType::Meta; }

  const detail::DeviceBackend& backend() const { return detail::backend_of(type_); }

  c10::DeviceType type_;
};

OPWRIGHT_END_NAMESPACE
