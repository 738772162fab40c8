// The few places where CUDA and HIP differ. All other GPU code is shared.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER

#ifdef __HIP__
#define OPWRIGHT_DETAIL_GPU(name) hip##name
// A wavefront has 64 lanes or 32, depending on the GPU.
#define OPWRIGHT_DETAIL_WARP_SIZE warpSize
#else
#include <cuda_runtime.h>
#define OPWRIGHT_DETAIL_GPU(name) cuda##name
#ifndef OPWRIGHT_DETAIL_WARP_SIZE
#define OPWRIGHT_DETAIL_WARP_SIZE 32
#endif
#endif

#include <cstdint>

// A failed assertion in device code. That of Windows takes only wide text, so ours is printed.
#ifdef _WIN32
#include <cstdio>
#define OPWRIGHT_DETAIL_FAIL_ON_DEVICE(message, file, function) \
  (printf("%s: %s: %s\n", file, function, message), _wassert(L"false", L"opwright", 0))
#else
#define OPWRIGHT_DETAIL_FAIL_ON_DEVICE(message, file, function) \
  __assert_fail(message, file, 0, function)
#endif

// nvcc only warns if device code calls a host function, and then drops the whole kernel's body.
// This holds for the rest of the file, however nvcc was started.
#ifdef __NVCC__
#pragma nv_diag_error 20011, 20013, 20014, 20015
#endif

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

using GpuStream = OPWRIGHT_DETAIL_GPU(Stream_t);

inline constexpr int kSmallestWarp = 32;

/// The lanes of a warp, in device code.
__device__ __forceinline__ int warp_size() { return OPWRIGHT_DETAIL_WARP_SIZE; }

#ifdef __HIP__

inline constexpr const char* kGpuRuntime = "HIP";

/// The same, for the host.
inline int warp_size_of_current_gpu() {
  int device = 0;
  int lanes = 64;  // If asking fails, so does the launch, which says why.
  if (hipGetDevice(&device) == hipSuccess) {
    static_cast<void>(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, device));
  }
  return lanes;
}

__device__ __forceinline__ uint32_t word_from_lane(uint32_t word, int lane, int width) {
  return __shfl(word, lane, width);
}

__device__ __forceinline__ void wait_for_lanes(int /*width*/) { OPWRIGHT_DETAIL_SYNC_WAVEFRONT(); }

template <class... Params>
void start_kernel(GpuStream stream, void (*kernel)(Params...), dim3 blocks, dim3 threads,
                  const Params&... args) {
  void* pointers[] = {const_cast<Params*>(&args)...};
  static_cast<void>(
      hipLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers, 0, stream));
}

#else

inline constexpr const char* kGpuRuntime = "CUDA";

inline int warp_size_of_current_gpu() { return OPWRIGHT_DETAIL_WARP_SIZE; }

using LaneMask = decltype(__activemask());

/// A warp is cut into groups of `width` lanes. These are the bits of this thread's group.
__device__ __forceinline__ LaneMask lanes_of_group(int width) {
  const auto lanes = static_cast<unsigned>(width);
  const LaneMask lowest = ~LaneMask{0} >> (8 * sizeof(LaneMask) - lanes);
  return lowest << (threadIdx.x % static_cast<unsigned>(warp_size()) & ~(lanes - 1));
}

/// The `word` of a lane of that group.
__device__ __forceinline__ uint32_t word_from_lane(uint32_t word, int lane, int width) {
  // A mask that is no constant costs a comparison across the warp.
  if (width == warp_size()) return __shfl_sync(~LaneMask{0}, word, lane, width);
  return __shfl_sync(lanes_of_group(width), word, lane, width);
}

__device__ __forceinline__ void wait_for_lanes(int width) { __syncwarp(lanes_of_group(width)); }

template <class... Params>
void start_kernel(GpuStream stream, void (*kernel)(Params...), dim3 blocks, dim3 threads,
                  const Params&... args) {
  cudaLaunchConfig_t config{};
  config.gridDim = blocks;
  config.blockDim = threads;
  config.stream = stream;
  cudaLaunchKernelEx(&config, kernel, args...);
}

#endif

}  // namespace detail
OPWRIGHT_END_NAMESPACE

#endif
