// Fills and copies tensors for hosts whose runtime offers no way to.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/base/error.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/types/device.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The memory of the CPU, or of the current GPU in the order of one stream.
class DeviceMemory {
 public:
  /// Throws if the device has no driver here.
  DeviceMemory(const DeviceKind& device, void* stream) : stream_(stream) {
    if (!device.has_stream) return;
    static const Driver driver;
    driver_ = &driver;
  }

  void zero(void* data, size_t bytes) const {
    if (bytes == 0) return;
    if (driver_ != nullptr) return check(driver_->fill(data, 0, bytes, stream_));
    std::memset(data, 0, bytes);
  }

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
  /// Looked up at run time, so that a host needs no CUDA toolkit to be built.
  struct Driver {
    Driver() {
      void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) fail({"cannot load the CUDA driver: ", dlerror()});
      find(library, "cuMemsetD8Async", fill);
      find(library, "cuMemcpyAsync", copy);
      find(library, "cuStreamSynchronize", synchronize);
    }

    template <class Function>
    static void find(void* library, const char* name, Function*& function) {
      function = reinterpret_cast<Function*>(dlsym(library, name));
      if (function == nullptr) fail({"the CUDA driver has no ", name});
    }

    int (*fill)(void* data, unsigned char value, size_t bytes, void* stream) = nullptr;
    int (*copy)(void* to, const void* from, size_t bytes, void* stream) = nullptr;
    int (*synchronize)(void* stream) = nullptr;
  };

  static void check(int status) {
    if (status != 0) fail({"the CUDA driver failed with error ", status});
  }

  const Driver* driver_ = nullptr;
  void* stream_;
};

OPWRIGHT_END_DETAIL
