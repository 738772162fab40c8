// Fills and copies tensors for hosts whose runtime offers no way to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <opwright/base/platform.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/types/device.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The memory of the CPU, or of the current GPU in the order of one stream.
class DeviceMemory {
 public:
  /// Throws if the device has no driver here.
  DeviceMemory(bool uses_hip, const DeviceKind& device, void* stream) : stream_(stream) {
    if (device.has_stream) driver_ = uses_hip ? &hip() : &cuda();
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
    if (from.is_contiguous()) return copy(to, from.data, from.bytes());
    TensorRef slice = from;
    slice.sizes = from.sizes.subspan(1);
    slice.strides = from.strides + 1;
    for (int64_t i = 0; i < from.sizes[0]; ++i, slice.data += from.byte_stride(0)) {
      pack(static_cast<std::byte*>(to) + static_cast<size_t>(i) * slice.bytes(), slice);
    }
  }

  /// Copies to the CPU, and waits for the copy.
  void fetch(void* to, const void* from, size_t bytes) const {
    copy(to, from, bytes);
    if (driver_ != nullptr) check(driver_->synchronize(stream_));
  }

 private:
  /// Looked up at run time, so that a host needs no toolkit to be built.
  struct Driver {
    Driver(std::span<const char* const> files, const char* fill_name, const char* copy_name,
           const char* wait_name) try {
      const auto library = SharedLibrary::any_of(files);
      library.require(fill_name, fill);
      library.require(copy_name, copy);
      library.require(wait_name, synchronize);
    } catch (const Error& error) {
      fail({"cannot load the GPU's driver: ", error.what()});
    }

    int (*fill)(void* data, unsigned char value, size_t bytes, void* stream) = nullptr;
    int (*copy)(void* to, const void* from, size_t bytes, void* stream) = nullptr;
    int (*synchronize)(void* stream) = nullptr;
  };

  static const Driver& cuda() {
    static const Driver driver({&kCudaDriver, 1}, "cuMemsetD8Async", "cuMemcpyAsync",
                               "cuStreamSynchronize");
    return driver;
  }

  static const Driver& hip() {
    static const Driver driver = [] {
      Driver found(kHipRuntimes, "hipMemsetD8Async", "hipMemcpyAsync", "hipStreamSynchronize");
      // HIP's copy also takes a direction, which it can tell from the addresses.
      using Copy = int(void* to, const void* from, size_t bytes, int direction, void* stream);
      static auto* const with_direction =
          SharedLibrary::any_of(kHipRuntimes).find<Copy>("hipMemcpyAsync");
      found.copy = [](void* to, const void* from, size_t bytes, void* stream) {
        constexpr int kByAddress = 4;
        return with_direction(to, from, bytes, kByAddress, stream);
      };
      return found;
    }();
    return driver;
  }

  static void check(int status) {
    if (status != 0) fail({"the GPU's driver failed with error ", status});
  }

  const Driver* driver_ = nullptr;
  void* stream_;
};

OPWRIGHT_END_DETAIL
