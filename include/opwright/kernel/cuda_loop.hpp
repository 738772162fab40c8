// Runs a loop on the stream of a GPU. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/kernel/gpu_runtime.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <opwright/base/error.hpp>
#include <opwright/kernel/loop_scope.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline constexpr int kThreadsPerBlock = 256;
// In a long loop each thread takes several indices, which spreads the cost of starting a block.
inline constexpr int kIndicesPerThread = 4;
// HIP counts all the threads of a launch in 32 bits.
inline constexpr int64_t kMostBlocks = 1U << 22U;

/// Calls `visit(i)` for each `step`-th index from `i` to `end`. Several come with no test between
/// them, so that their loads are in flight together.
template <class Visit>
__device__ __forceinline__ void visit_strided(int64_t i, int64_t end, int64_t step,
                                              const Visit& visit) {
#pragma unroll 1
  for (; i + (kIndicesPerThread - 1) * step < end; i += kIndicesPerThread * step) {
#pragma unroll
    for (int turn = 0; turn < kIndicesPerThread; ++turn) visit(i + turn * step);
  }
#pragma unroll 1
  for (; i < end; i += step) visit(i);
}

// Without the second bound, a body would spill a few registers so that one more block fits.
template <bool ByRange, class Body>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) cuda_loop(int64_t count, Body body) {
  require_plain_captures<Body>();
  const int64_t first = int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x;
  visit_strided(first, count, int64_t{gridDim.x} * kThreadsPerBlock, [&](int64_t i) {
    if constexpr (ByRange) {
      body(i, i + 1);
    } else {
      body(i);
    }
  });
}

/// Throws if a launch has failed. It does not wait for the GPU.
inline void check_cuda_launch() {
  const auto status = OPWRIGHT_DETAIL_GPU(GetLastError)();
  if (status == OPWRIGHT_DETAIL_GPU(Success)) return;
  fail({kGpuRuntime, " launch failed: ", OPWRIGHT_DETAIL_GPU(GetErrorString)(status)});
}

template <class... Params>
size_t shared_bytes_of(void (*kernel)(Params...)) {
  OPWRIGHT_DETAIL_GPU(FuncAttributes) attributes{};
  static_cast<void>(
      OPWRIGHT_DETAIL_GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(kernel)));
  check_cuda_launch();
  return attributes.sharedSizeBytes;
}

/// The kernel must stride over its grid, which may get fewer blocks than are `wanted`.
template <class... Params>
void launch_cuda(void* stream, void (*kernel)(Params...), int64_t wanted, int threads,
                 const Params&... args) {
  const dim3 blocks(static_cast<unsigned>(wanted < kMostBlocks ? wanted : kMostBlocks));
  start_kernel(static_cast<GpuStream>(stream), kernel, blocks, dim3(static_cast<unsigned>(threads)),
               args...);
  check_cuda_launch();
}

/// As many values as fit in a kernel's arguments.
template <class T>
struct Parcel {
  static constexpr size_t kCapacity = 3968 / sizeof(T);

  T values[kCapacity];  // NOLINT(modernize-avoid-c-arrays)
};

template <class T>
__global__ void cuda_unpack(T* to, size_t count, Parcel<T> parcel) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = parcel.values[i];
}

/// Queues a copy, as the arguments of launches. Unlike a copy from pageable memory, they never wait
/// for the GPU, and a graph that captures them has the values itself.
template <class T>
void copy_to_gpu(void* stream, T* to, const T* from, size_t count) {
  using Word = std::conditional_t<sizeof(T) % 8 == 0, uint64_t, uint8_t>;
  const size_t words = count * sizeof(T) / sizeof(Word);
  Parcel<Word> parcel{};
  for (size_t done = 0; done < words; done += parcel.kCapacity) {
    const size_t part = words - done < parcel.kCapacity ? words - done : parcel.kCapacity;
    std::memcpy(parcel.values, reinterpret_cast<const Word*>(from) + done, part * sizeof(Word));
    launch_cuda(stream, &cuda_unpack<Word>, 1, kThreadsPerBlock, reinterpret_cast<Word*>(to) + done,
                part, parcel);
  }
}

/// For a loop over `count` indices. A short one needs every thread it can get to fill the GPU.
inline int64_t blocks_for(int64_t count) {
  constexpr int64_t kLongLoop = 1U << 20U;
  const int64_t per_thread = count >= kLongLoop ? kIndicesPerThread : 1;
  return (count - 1) / (kThreadsPerBlock * per_thread) + 1;
}

template <bool ByRange, class Body>
void launch_cuda_loop(void* stream, int64_t count, const Body& body) {
  launch_cuda(stream, &cuda_loop<ByRange, Body>, blocks_for(count), kThreadsPerBlock, count, body);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
#endif
