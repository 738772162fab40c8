// As much of CUDA as the library and the examples use, so that a C++ compiler can build a .cu file
// for the emulator. Like nvcc, the build includes this before anything else.
#pragma once

#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "../scheduler.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
#define __CUDACC__
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // One block runs at a time.
#define OPWRIGHT_DETAIL_ON_DEVICE(device, host) \
  if (::emulator::cuda.is_running) {            \
    device;                                     \
  }                                             \
  host
#define OPWRIGHT_DETAIL_WARP_SIZE static_cast<int>(::emulator::warp_size())
#define threadIdx (::emulator::position().thread)
#define blockIdx (::emulator::position().block)

struct CUstream_st;
using cudaStream_t = CUstream_st*;

enum cudaError_t : uint8_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorLaunchFailure };

struct cudaFuncAttributes {
  int ptxVersion;
  size_t sharedSizeBytes;
};

struct dim3 {
  dim3() = default;
  explicit dim3(unsigned count) : x(count) {}
  unsigned x = 1;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

inline dim3 gridDim;
inline dim3 blockDim;

namespace emulator {

/// What tests can see and set of the emulated GPU.
struct Cuda {
  int ptx_version = 90;
  size_t shared_bytes = 0;  // Of any kernel, as a test says: only nvcc knows them.
  int launches = 0;
  bool is_running = false;
  int tensor_core_products = 0;
  cudaStream_t last_stream = nullptr;
  cudaError_t error = cudaSuccess;
  std::string failure;
};

inline Cuda cuda;

}  // namespace emulator

inline cudaError_t cudaGetLastError() { return std::exchange(emulator::cuda.error, cudaSuccess); }

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? emulator::cuda.failure.c_str()
                                         : "invalid configuration argument";
}

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, auto* /*kernel*/) {
  *attributes = {emulator::cuda.ptx_version, emulator::cuda.shared_bytes};
  return cudaSuccess;
}

/// Runs the kernel at once. Each thread gets its own copy of the arguments.
template <class... Params, class... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                               const Args&... args) {
  gridDim = config->gridDim;
  blockDim = config->blockDim;
  if (gridDim.x == 0 || blockDim.x == 0 || blockDim.x > 1024) {
    return emulator::cuda.error = cudaErrorInvalidConfiguration;
  }
  ++emulator::cuda.launches;
  emulator::cuda.last_stream = config->stream;
  auto thread = [&] { kernel(args...); };
  const std::unique_ptr<bool, void (*)(bool*)> running(&(emulator::cuda.is_running = true),
                                                       [](bool* flag) { *flag = false; });
  try {
    emulator::run_grid(
        {gridDim.x * blockDim.x, 1, 1}, {blockDim.x, 1, 1},
        [](void* data) { (*static_cast<decltype(thread)*>(data))(); }, &thread);
  } catch (const std::exception& error) {
    emulator::cuda.failure = error.what();
    return emulator::cuda.error = cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

inline void __syncthreads() { emulator::block_barrier(); }

uint64_t __activemask();  // Its type is that of a mask, here wide enough for AMD's warps.

inline void __syncwarp(uint64_t lanes = emulator::kWholeWarp) {
  const char nothing = 0;
  emulator::share_with_warp(&nothing, 1, lanes);
}

template <class T>
T __shfl_sync(uint64_t lanes, T value, int lane, int width = 32) {
  const auto* all = static_cast<const T*>(emulator::share_with_warp(&value, sizeof(T), lanes));
  return all[emulator::position().lane / width * width + lane % width];
}

template <class T>
T __shfl_xor_sync(unsigned /*whole_warp*/, T value, unsigned distance) {
  const auto* all = static_cast<const T*>(emulator::share_with_warp(&value, sizeof(T)));
  return all[emulator::position().lane ^ distance];
}

template <class T>
T atomicAdd(T* target, T value) {
  return std::exchange(*target, *target + value);
}

template <class T>
T atomicMax(T* target, T value) {
  return std::exchange(*target, *target > value ? *target : value);
}

template <class T>
T atomicMin(T* target, T value) {
  return std::exchange(*target, *target < value ? *target : value);
}

template <class T>
T atomicCAS(T* target, T expected, T wanted) {
  emulator::let_others_run();  // So that `expected` can be stale.
  return std::exchange(*target, *target == expected ? wanted : *target);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
