// What differs between kinds of arrays: who allocates, who copies and where kernels run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <opwright/hosts/dlpack/operand.hpp>
#include <opwright/hosts/dlpack/thread_pool.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/scratch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Serves one call. It keeps the results, and the copies that it makes.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual dl::Device device() const = 0;

  /// Allocates the next result, contiguous.
  virtual void* add_result(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) = 0;
  /// The value of a result that counts rows, which is at `data`.
  virtual int64_t read_count(size_t result, const void* data) = 0;
  virtual void trim(size_t result, int64_t rows) = 0;

  /// Makes a contiguous, aligned copy of an argument.
  virtual void* pack(size_t argument, const Strided& array) = 0;
  /// Writes that copy back.
  virtual void unpack(size_t argument, const Strided& array, void* packed) = 0;

  virtual void run(const Frame& frame) = 0;
};

/// The size of a contiguous array. Throws if it overflows.
inline size_t byte_count(std::span<const int64_t> sizes, int64_t item_bytes) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(sizes.data(), sizes.size()), item_bytes, &bytes)) {
    fail({"the number of bytes overflows"});
  }
  return static_cast<size_t>(bytes);
}

/// All but the results, for the CPU.
class CpuBackend : public Backend {
 public:
  dl::Device device() const final { return {dl::kCpu, 0}; }

  int64_t read_count(size_t /*result*/, const void* data) final {
    return *static_cast<const int64_t*>(data);
  }

  void* pack(size_t /*argument*/, const Strided& array) final {
    const size_t bytes = byte_count({array.sizes, array.rank}, array.item_bytes());
    void* packed = scratch_.allocate(bytes);
    if (packed == nullptr) fail({"no memory for a contiguous copy of ", bytes, " bytes"});
    copy_elements(array, static_cast<std::byte*>(packed), Direction::pack);
    return packed;
  }

  void unpack(size_t /*argument*/, const Strided& array, void* packed) final {
    copy_elements(array, static_cast<std::byte*>(packed), Direction::unpack);
  }

  void run(const Frame& frame) override {
    frame.run({
        .size = sizeof(opwright_host),
        .self = &scratch_,
        .stream = nullptr,
        .device_index = 0,
        .thread_count = &ThreadPool::lend_thread_count,
        .parallel_for = &ThreadPool::lend_parallel_for,
        .allocate = [](void* self,
                       size_t bytes) { return static_cast<Scratch*>(self)->allocate(bytes); },
    });
  }

 private:
  Scratch scratch_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
