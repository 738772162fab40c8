// The `ctx` of a portable kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/kernel/cpu_loop.hpp>
#include <opwright/kernel/cuda_loop.hpp>
#include <opwright/kernel/list.hpp>
#include <opwright/kernel/row_loop.hpp>
#include <opwright/signature/type.hpp>
#include <opwright/types/device.hpp>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this.

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

#ifdef __HIP__
using StreamHandle = hipStream_t;
#else
using StreamHandle = CUstream_st*;
#endif
inline constexpr const char* kNoScratchMemory = "no scratch memory for ";

}  // namespace detail

/// Threads, stream and scratch memory, borrowed from the host for one call. It is cheap to copy.
/// Only `check` can be used in device code.
template <Device Where>
class OPWRIGHT_VISIBLE Context {
 public:
  /// The device that this instance of the kernel runs on, for `if constexpr`.
  static constexpr Device device = Where;

  /// Made by opwright. `elements` is the size of all the call's tensors together.
  Context(const opwright_host& host, int64_t elements) : host_(&host), elements_(elements) {}

  /// Calls `body(i)` for each index below `count`, or `body(begin, end)` for ranges that cover
  /// them, in parallel. An exception in `body` reaches the caller.
  ///
  /// The CPU gives a thread at least `grain` indices. By default that is chosen from the size of
  /// the call's tensors, so small calls stay on one thread.
  template <class Body>
  void parallel_for(int64_t count, const Body& body, int64_t grain = 0) const {
    constexpr bool kByRange = std::is_invocable_v<const Body&, int64_t, int64_t>;
    if (count <= 0) return;
    if constexpr (Where == Device::cpu) {
      const auto run = detail::Clones<&run_range<kByRange, Body>>::widest_exact();
      detail::CpuLoop::run(*host_, count, grain > 0 ? grain : default_grain(count), run, &body);
    } else {
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
      detail::launch_cuda_loop<kByRange>(host_->stream, count, body);
#else
      static_assert(detail::kNever<Body>, "opwright: compile a CUDA kernel with nvcc");
#endif
    }
  }

  /// Calls `body(k, i)` for each flat index `i` of each tensor `list[k]`, in parallel. On a GPU,
  /// that is one launch.
  template <class Item, class Body>
  void parallel_for(const List<Item>& list, const Body& body) const {
    detail::ListLoop<Item, Body>::run(*this, list, body);
  }

  /// Calls `body(Row)` for each of `count` rows, in parallel. An exception in `body` reaches the
  /// caller.
  ///
  /// How many threads share a row follows from its `length`, which by default is estimated from the
  /// size of the call's tensors. Any length gives right results.
  template <class Body>
  void for_each_row(int64_t count, const Body& body, int64_t length = 0) const {
    if (count <= 0) return;
    // Most kernels read one tensor and write one.
    const int64_t row_length = length > 0 ? length : elements_ / count / 2;
    if constexpr (Where == Device::cpu) {
      if (detail::splits_rows(*host_, count, row_length)) {
        return detail::SplitRows<Body>{*host_, body}.run(count);
      }
      const int64_t grain = length > 0 ? kElementsPerThread / length + 1 : default_grain(count);
      const auto run = detail::Clones<&detail::run_rows<Body>>::widest();
      detail::CpuLoop::run(*host_, count, grain, run, &body);
    } else {
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
      detail::launch_cuda_rows(host_->stream, count, row_length, body);
#else
      static_assert(detail::kNever<Body>, "opwright: compile a CUDA kernel with nvcc");
#endif
    }
  }

  /// Uninitialised device memory for `count` elements, aligned to 64 bytes, which lasts for this
  /// call. On the CPU, workers may ask for it too.
  template <class T>
  T* scratch(int64_t count) const {
    static_assert(std::is_trivially_copyable_v<T>, "opwright: scratch memory holds plain data");
    if (count == 0) return nullptr;
    const bool possible = count > 0 && count <= PTRDIFF_MAX / static_cast<int64_t>(sizeof(T));
    void* memory =
        possible ? host_->allocate(host_->self, static_cast<size_t>(count) * sizeof(T)) : nullptr;
    if (memory == nullptr) detail::fail({detail::kNoScratchMemory, count, " elements"});
    return static_cast<T*>(memory);
  }

  /// Reports bad data: an exception on the CPU, a device assertion on a GPU.
  OPWRIGHT_HD void check(bool condition, const char* message) const {
    if (condition) return;
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
    OPWRIGHT_DETAIL_FAIL_ON_DEVICE(message, "opwright", "ctx.check");
#else
    detail::fail({message});
#endif
  }

  /// How many threads the host has for CPU loops.
  int64_t thread_count() const { return host_->thread_count(host_->self); }

  /// The stream to launch on, as a cudaStream_t or hipStream_t. Null on the CPU.
  detail::StreamHandle stream() const { return static_cast<detail::StreamHandle>(host_->stream); }

  /// Which GPU the tensors are on. It is the current device during the call.
  int device_index() const { return static_cast<int>(host_->device_index); }

 private:
  // Touching this many elements takes about as long as waking another thread.
  static constexpr int64_t kElementsPerThread = 32768;

  int64_t default_grain(int64_t count) const {
    const int64_t work = elements_ > count ? elements_ : count;
    if (work < 2 * kElementsPerThread) return count;
    const int64_t grain = count / (work / kElementsPerThread);
    return grain > 0 ? grain : 1;
  }

  template <bool ByRange, class Body>
  static void run_range(const void* shared, int64_t begin, int64_t end) {
    detail::LocalCopy<Body> body = *static_cast<const Body*>(shared);
    if constexpr (ByRange) {
      body(begin, end);
    } else {
      for (int64_t i = begin; i < end; ++i) body(i);
    }
  }

  const opwright_host* host_;
  int64_t elements_;
};

OPWRIGHT_END_NAMESPACE
