// Fills and copies tensors for hosts whose runtime offers no way to.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/call/gpu_driver.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/types/device.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The memory of the CPU, or of a GPU in the order of one stream.
class DeviceMemory {
 public:
  /// Throws if the device has no driver here.
  DeviceMemory(bool uses_hip, const DeviceKind& device, GpuQueue queue) : stream_(queue.handle) {
    if (!device.has_stream) return;
    driver_ = uses_hip ? &GpuDriver::hip() : &GpuDriver::cuda();
    check(driver_->enter(static_cast<int>(queue.device_index)));
  }

  void fill(void* data, unsigned char byte, size_t bytes) const {
    if (bytes == 0) return;
    if (driver_ != nullptr) return check(driver_->fill(data, byte, bytes, stream_));
    std::memset(data, byte, bytes);
  }

  void zero(void* data, size_t bytes) const { fill(data, 0, bytes); }

  void copy(void* to, const void* from, size_t bytes) const {
    if (bytes == 0 || to == from) return;
    if (driver_ != nullptr) return check(driver_->copy(to, from, bytes, stream_));
    std::memcpy(to, from, bytes);
  }

  /// Makes a contiguous copy of a tensor that is contiguous but for dimensions that repeat it.
  void pack(void* to, const TensorRef& from) const {
    if (from.bytes() > 0) pack_rows({to, 0, from.data, 0, 0, 1}, from);
  }

  /// Copies to the CPU, and waits for the copy.
  void fetch(void* to, const void* from, size_t bytes) const {
    copy(to, from, bytes);
    if (driver_ != nullptr) check(driver_->synchronize(stream_));
  }

 private:
  static std::byte* after(const void* first, size_t bytes) {
    return static_cast<std::byte*>(const_cast<void*>(first)) + bytes;
  }

  void copy_rows(const RowCopy& rows) const {
    if (driver_ != nullptr && rows.count > 1 && rows.to_pitch <= INT32_MAX) {
      return check(driver_->copy_rows(rows, stream_));
    }
    for (size_t r = 0; r < rows.count; ++r) {
      copy(after(rows.to, r * rows.to_pitch), after(rows.from, r * rows.from_pitch), rows.bytes);
    }
  }

  /// Each of the rows is a `tensor`. A dimension that repeats takes a copy for each doubling.
  void pack_rows(RowCopy rows, const TensorRef& tensor) const {
    rows.bytes = tensor.bytes();
    if (tensor.is_contiguous()) return copy_rows(rows);
    TensorRef slice = tensor;
    slice.sizes = tensor.sizes.subspan(1);
    slice.strides = tensor.strides + 1;
    const auto size = static_cast<size_t>(tensor.sizes[0]);
    const auto stride = static_cast<size_t>(tensor.byte_stride(0));
    if (stride == 0 || size == 1) {
      pack_rows(rows, slice);
      for (size_t done = slice.bytes(); done < rows.bytes; done *= 2) {
        copy_rows({after(rows.to, done), rows.to_pitch, rows.to, rows.to_pitch,
                   std::min(done, rows.bytes - done), rows.count});
      }
    } else if (rows.count == 1 ||
               (rows.to_pitch == rows.bytes && rows.from_pitch == size * stride)) {
      pack_rows({rows.to, slice.bytes(), rows.from, stride, 0, rows.count * size}, slice);
    } else {
      for (size_t i = 0; i < size; ++i) {
        pack_rows({after(rows.to, i * slice.bytes()), rows.to_pitch, after(rows.from, i * stride),
                   rows.from_pitch, 0, rows.count},
                  slice);
      }
    }
  }

  static void check(int status) {
    if (status != 0) fail({"the GPU's driver failed with error ", status});
  }

  const GpuDriver* driver_ = nullptr;
  void* stream_;
};

OPWRIGHT_END_DETAIL
