// Runs a loop on a CUDA stream. Empty unless nvcc compiles it.
#pragma once

#ifdef __CUDACC__
#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/base/error.hpp>

// nvcc only warns if device code calls a host function, and then drops the whole kernel's body.
// This holds for the rest of the file, however nvcc was started.
#ifdef __NVCC__
#pragma nv_diag_error 20011, 20013, 20014, 20015
#endif

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline constexpr int kThreadsPerBlock = 256;
// In a long loop each thread takes several indices, which spreads the cost of starting a block.
inline constexpr int kIndicesPerThread = 4;
inline constexpr int64_t kMostBlocks = 1U << 30U;

template <bool ByRange, class Body>
__global__ void __launch_bounds__(kThreadsPerBlock) cuda_loop(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * kThreadsPerBlock;
  for (int64_t i = int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x; i < count; i += step) {
    if constexpr (ByRange) {
      body(i, i + 1);
    } else {
      body(i);
    }
  }
}

/// Throws if a launch has failed. It does not wait for the GPU.
inline void check_cuda_launch() {
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) fail({"CUDA launch failed: ", cudaGetErrorString(status)});
}

/// Queues a copy. `from` may be freed at once, since CUDA first stages memory that is not pinned.
inline void copy_to_gpu(void* stream, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const auto queue = static_cast<cudaStream_t>(stream);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(queue, &capture);
  // A CUDA graph reads the source at each replay, so it gets one that is never freed.
  if (capture != cudaStreamCaptureStatusNone) from = std::memcpy(new char[bytes], from, bytes);
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, queue);
  check_cuda_launch();
}

/// The kernel must stride over its grid, which may get fewer blocks than are `wanted`.
template <class... Params>
void launch_cuda(void* stream, void (*kernel)(Params...), int64_t wanted, int threads,
                 const Params&... args) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(wanted < kMostBlocks ? wanted : kMostBlocks));
  config.blockDim = dim3(static_cast<unsigned>(threads));
  config.stream = static_cast<cudaStream_t>(stream);
  cudaLaunchKernelEx(&config, kernel, args...);
  check_cuda_launch();
}

template <bool ByRange, class Body>
void launch_cuda_loop(void* stream, int64_t count, const Body& body) {
  // A short loop needs every thread it can get to fill the GPU.
  constexpr int64_t kLongLoop = 1U << 20U;
  const int64_t per_block =
      int64_t{kThreadsPerBlock} * (count >= kLongLoop ? kIndicesPerThread : 1);
  launch_cuda(stream, &cuda_loop<ByRange, Body>, (count - 1) / per_block + 1, kThreadsPerBlock,
              count, body);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
#endif
