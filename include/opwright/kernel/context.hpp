// The `ctx` of a portable kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/kernel/cpu_grid.hpp>
#include <opwright/kernel/cpu_loop.hpp>
#include <opwright/kernel/cuda_grid.hpp>
#include <opwright/kernel/cuda_loop.hpp>
#include <opwright/kernel/list.hpp>
#include <opwright/kernel/loop_scope.hpp>
#include <opwright/kernel/reduction.hpp>
#include <opwright/kernel/row_length.hpp>
#include <opwright/kernel/row_loop.hpp>
#include <opwright/signature/type.hpp>
#include <opwright/types/device.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#define OPWRIGHT_DETAIL_LAUNCH(...) __VA_ARGS__
#else
#define OPWRIGHT_DETAIL_LAUNCH(...) \
  static_assert(Where == Device::cpu, "opwright: compile a CUDA kernel with nvcc")
#endif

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
  Context(const opwright_host& host, int64_t elements, const detail::RowLength* rows = nullptr)
      : host_(&host), elements_(elements), rows_(rows) {}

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
      const detail::LoopScope scope(*host_, body);
      const auto run = detail::Clones<&run_range<kByRange, Body>>::widest_exact();
      detail::CpuLoop::run(*host_, count, grain > 0 ? grain : default_grain(count), run, &body);
    } else {
      OPWRIGHT_DETAIL_LAUNCH(detail::launch_cuda_loop<kByRange>(host_->stream, count, body));
    }
  }

  /// Calls `body` with each combination of up to four indices below `sizes`, in any order and at
  /// the same time. The last index runs along a CPU's vectors, and along adjacent threads of a GPU.
  ///
  ///     ctx.parallel_for({h, w}, [=] OPWRIGHT_HD(int64_t y, int64_t x) { out(x, y) = in(y, x); });
  template <size_t Rank, class Body>
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): only an array gets its size from braces.
  void parallel_for(const int64_t (&sizes)[Rank], const Body& body, int64_t grain = 0) const {
    const auto grid = detail::Grid::of(sizes);
    const int64_t count = grid.count();
    if (count == 0) return;
    if constexpr (Where == Device::cpu) {
      const detail::LoopScope scope(*host_, body);
      detail::CpuGrid<Rank, Body>::run(*host_, grid, grain > 0 ? grain : default_grain(count),
                                       body);
    } else {
      OPWRIGHT_DETAIL_LAUNCH(detail::launch_cuda_grid<Rank>(host_->stream, grid, body));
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
    const int64_t row_length = length > 0 ? length : estimated_length(count);
    if constexpr (Where == Device::cpu) {
      const detail::LoopScope scope(*host_, body);
      if (detail::splits_rows(*host_, count, row_length)) {
        return detail::SplitRows<Body>{*host_, body}.run(count);
      }
      const int64_t grain = length > 0 ? kElementsPerThread / length + 1 : default_grain(count);
      const auto run = detail::Clones<&detail::run_rows<Body>>::widest();
      detail::CpuLoop::run(*host_, count, grain, run, &body);
    } else {
      OPWRIGHT_DETAIL_LAUNCH(detail::launch_cuda_rows(host_->stream, count, row_length, body));
    }
  }

  /// Sums `f(i)` for each `i` below `count` on all threads, in `acc_t` of its type, and calls
  /// `write(total)` once, on the device. Each run gives the same bits.
  ///
  ///     ctx.parallel_sum(n, [=] OPWRIGHT_HD(int64_t i) { return x[i] * x[i]; },
  ///                      [=] OPWRIGHT_HD(A total) { out() = total; });
  template <class Function, class Write>
  void parallel_sum(int64_t count, const Function& f, const Write& write) const {
    parallel_reduce(count, acc_t<detail::TermOf<Function, int64_t>>{}, f, detail::Plus(), write);
  }

  /// For each `j` below `sizes[1]`, sums `f(i, j)` over `i` below `sizes[0]`, and calls
  /// `write(j, total)`. That must not change what `f` reads for another `j`.
  template <class Function, class Write>
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  void parallel_sum(const int64_t (&sizes)[2], const Function& f, const Write& write) const {
    parallel_reduce(sizes, acc_t<detail::TermOf<Function, int64_t, int64_t>>{}, f, detail::Plus(),
                    write);
  }

  /// Like `parallel_sum`, but combines `start`, once, with every `f(i)`. `combine(a, b)` must not
  /// mind their order or grouping. The values are numbers or plain structs.
  template <class Start, class Function, class Combine, class Write>
  void parallel_reduce(int64_t count, Start start, const Function& f, const Combine& combine,
                       const Write& write) const {
    using Value = detail::Combined<Start, detail::TermOf<Function, int64_t>, Combine>;
    reduce(detail::Reduction<true, Value, Function, Combine, Write>{
        count, 1, detail::first_value<Value>(start), f, combine, write});
  }

  /// For each `j` below `sizes[1]`, combines `start` with `f(i, j)` for each `i` below `sizes[0]`,
  /// and calls `write(j, total)`.
  template <class Start, class Function, class Combine, class Write>
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  void parallel_reduce(const int64_t (&sizes)[2], Start start, const Function& f,
                       const Combine& combine, const Write& write) const {
    using Value = detail::Combined<Start, detail::TermOf<Function, int64_t, int64_t>, Combine>;
    reduce(detail::Reduction<false, Value, Function, Combine, Write>{
        sizes[0], sizes[1], detail::first_value<Value>(start), f, combine, write});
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

  /// The `values` where loops can read them, for as long as both they and this call last. It does
  /// not wait for a GPU.
  ///
  ///     const double* mean = ctx.on_device(means);
  template <class T>
  const T* on_device(const std::vector<T>& values) const {
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
    if constexpr (Where == Device::cuda) {
      T* const copy = scratch<T>(static_cast<int64_t>(values.size()));
      detail::copy_to_gpu(host_->stream, copy, values.data(), values.size());
      return copy;
    }
#endif
    return values.data();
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

  int64_t estimated_length(int64_t rows) const {
    const int64_t of_a_view = rows_ != nullptr ? rows_->for_rows(rows) : 0;
    // Most kernels read one tensor and write one.
    return of_a_view > 0 ? of_a_view : elements_ / rows / 2;
  }

  template <class Reduction>
  void reduce(const Reduction& reduction) const {
    const int64_t terms = detail::Grid{1, 1, reduction.rows, reduction.columns}.count();
    if (terms == 0) return parallel_for(reduction.columns, reduction);
    if constexpr (Where == Device::cpu) {
      const detail::LoopScope scope(*host_, reduction);
      detail::CpuReduction<Reduction>::run(*this, *host_, reduction, default_grain(terms));
    } else {
      OPWRIGHT_DETAIL_LAUNCH(detail::launch_cuda_reduction(*this, reduction));
    }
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
  const detail::RowLength* rows_;
};

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_LAUNCH
