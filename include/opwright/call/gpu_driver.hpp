// The few calls of a GPU's driver that hosts need. They are looked up at run time, so that a host
// needs no toolkit to be built.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <opwright/base/platform.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Where a GPU queues a call's work.
struct GpuQueue {
  void* handle = nullptr;
  int64_t device_index = 0;
};

/// A copy of `count` rows, which start a pitch apart.
struct RowCopy {
  void* to;
  size_t to_pitch;
  const void* from;
  size_t from_pitch;
  size_t bytes;  // Of one row.
  size_t count;
};

/// CUDA_MEMCPY2D, for rows in a GPU's memory.
struct CudaRowCopy {
  struct Side {
    size_t x = 0;
    size_t y = 0;
    int memory_type = 2;  // CU_MEMORYTYPE_DEVICE
    const void* host = nullptr;
    const void* device;
    void* array = nullptr;
    size_t pitch;
  };

  Side from;
  Side to;
  size_t bytes;
  size_t count;
};

/// Each function returns 0 on success.
struct GpuDriver {
  /// Throws if there is none here, as `hip` does.
  static const GpuDriver& cuda() {
    static const GpuDriver driver = loaded({&kCudaDriver, 1}, &read_cuda);
    return driver;
  }

  static const GpuDriver& hip() {
    static const GpuDriver driver = loaded(kHipRuntimes, &read_hip);
    return driver;
  }

  /// Gives this thread a context for the device, unless it has one.
  std::function<int(int device)> enter;
  std::function<int(void* to, const void* from, size_t bytes, void* stream)> copy;
  std::function<int(const RowCopy& rows, void* stream)> copy_rows;
  int (*fill)(void* data, unsigned char value, size_t bytes, void* stream) = nullptr;
  int (*synchronize)(void* stream) = nullptr;

 private:
  static GpuDriver loaded(std::span<const char* const> files,
                          GpuDriver (*read)(const SharedLibrary&)) {
    try {
      return read(SharedLibrary::any_of(files));
    } catch (const Error& error) {
      fail({"cannot load the GPU's driver: ", error.what()});
    }
  }

  template <class Function>
  static Function* required(const SharedLibrary& library, const char* name) {
    Function* function = nullptr;
    library.require(name, function);
    return function;
  }

  static GpuDriver read_cuda(const SharedLibrary& library) {
    GpuDriver driver;
    // The runtime gives a new thread its context only with its first launch.
    driver.enter = [get = required<int(void**)>(library, "cuCtxGetCurrent"),
                    retain = required<int(void**, int)>(library, "cuDevicePrimaryCtxRetain"),
                    set = required<int(void*)>(library, "cuCtxSetCurrent")](int device) {
      void* context = nullptr;
      int status = get(&context);
      if (status != 0 || context != nullptr) return status;
      status = retain(&context, device);
      return status != 0 ? status : set(context);
    };
    driver.copy = required<int(void*, const void*, size_t, void*)>(library, "cuMemcpyAsync");
    auto* const copy_2d = required<int(const CudaRowCopy*, void*)>(library, "cuMemcpy2DAsync_v2");
    driver.copy_rows = [=](const RowCopy& rows, void* stream) {
      const CudaRowCopy copy{{.device = rows.from, .pitch = rows.from_pitch},
                             {.device = rows.to, .pitch = rows.to_pitch},
                             rows.bytes,
                             rows.count};
      return copy_2d(&copy, stream);
    };
    library.require("cuMemsetD8Async", driver.fill);
    library.require("cuStreamSynchronize", driver.synchronize);
    return driver;
  }

  static GpuDriver read_hip(const SharedLibrary& library) {
    // Its copies also take a direction, which it can tell from the addresses.
    constexpr int kByAddress = 4;
    GpuDriver driver;
    driver.enter = [](int /*device*/) { return 0; };
    auto* const copy =
        required<int(void*, const void*, size_t, int, void*)>(library, "hipMemcpyAsync");
    driver.copy = [=](void* to, const void* from, size_t bytes, void* stream) {
      return copy(to, from, bytes, kByAddress, stream);
    };
    using Copy2d = int(void*, size_t, const void*, size_t, size_t, size_t, int, void*);
    auto* const copy_2d = required<Copy2d>(library, "hipMemcpy2DAsync");
    driver.copy_rows = [=](const RowCopy& rows, void* stream) {
      return copy_2d(rows.to, rows.to_pitch, rows.from, rows.from_pitch, rows.bytes, rows.count,
                     kByAddress, stream);
    };
    library.require("hipMemsetD8Async", driver.fill);
    library.require("hipStreamSynchronize", driver.synchronize);
    return driver;
  }
};

OPWRIGHT_END_DETAIL
