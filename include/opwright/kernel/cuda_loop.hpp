// Runs a loop on the stream of a GPU. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/kernel/gpu_runtime.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/base/error.hpp>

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

/// Queues a copy. `from` may be freed at once, since a runtime first stages memory that is not
/// pinned.
inline void copy_to_gpu(void* stream, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const auto queue = static_cast<GpuStream>(stream);
  constexpr auto kNoCapture = OPWRIGHT_DETAIL_GPU(StreamCaptureStatusNone);
  auto capture = kNoCapture;
  static_cast<void>(OPWRIGHT_DETAIL_GPU(StreamIsCapturing)(queue, &capture));
  // A graph reads the source at each replay, so it gets one that is never freed.
  if (capture != kNoCapture) from = std::memcpy(new char[bytes], from, bytes);
  static_cast<void>(OPWRIGHT_DETAIL_GPU(MemcpyAsync)(
      to, from, bytes, OPWRIGHT_DETAIL_GPU(MemcpyHostToDevice), queue));
  check_cuda_launch();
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
