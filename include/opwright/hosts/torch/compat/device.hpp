// Asks the back end that is registered for a device. This needs no CUDA or Metal header.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/stable/c/shim.h>
#ifdef __APPLE__
#include <ATen/detail/MPSHooksInterface.h>
#endif

#include <cstdint>
#include <string_view>
#include <typeinfo>

#include <opwright/base/platform.hpp>

OPWRIGHT_BEGIN_DETAIL

using DeviceBackend = c10::impl::DeviceGuardImplInterface;

inline const DeviceBackend& backend_of(c10::DeviceType type) {
  return *c10::impl::getDeviceGuardImpl(type);
}

/// How many such devices there are, not counting those of a stand-in.
inline int device_count(c10::DeviceType type) {
  if (!c10::impl::hasDeviceGuardImpl(type)) return 0;
  const DeviceBackend& backend = backend_of(type);
  // Where a build for GPUs finds none, fake tensors install a back end that claims eight. A
  // dynamic_cast to a type of another library can fail, so its name must tell.
  const std::string_view name = typeid(backend).name();
  if (name.find("FakeGuardImpl") != std::string_view::npos) return 0;
  // One that does nothing claims a device, but has no current one.
  return backend.deviceCount() > 0 && backend.getDevice().has_index() ? backend.deviceCount() : 0;
}

inline bool mps_has_bfloat16() {
#ifdef __APPLE__
  if (at::detail::getMPSHooks().hasMPS()) return at::detail::getMPSHooks().isOnMacOSorNewer(14, 0);
#endif
  return true;
}

/// Whether a graph is capturing the current stream. Older versions cannot say, and then the capture
/// itself fails.
template <class Stream = c10::Stream>
bool is_capturing(c10::Device device) {
  if constexpr (requires(Stream stream) { stream.is_capturing(); }) {
    return device.is_cuda() && Stream(backend_of(device.type()).getStream(device)).is_capturing();
  } else {
    return false;
  }
}

/// The current stream of a CUDA device, as a cudaStream_t.
template <class Stream = c10::Stream>
void* current_cuda_stream(c10::Device device) {
  const Stream stream = backend_of(device.type()).getStream(device);
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    // Before native_handle existed, only libtorch_cuda could say, and a CPU build lacks that.
    static auto* const query = [] {
      using Query = AOTITorchError(int32_t, void**);
      const char* name = "aoti_torch_get_current_cuda_stream";
      auto* linked = loaded_symbol<Query>(kTorchForCuda, name);
      return linked != nullptr ? linked : SharedLibrary(kTorchForCuda).find<Query>(name);
    }();
    void* handle = nullptr;
    if (query == nullptr || query(device.index(), &handle) != AOTI_TORCH_SUCCESS) {
      fail({"PyTorch does not tell the current stream of ", device.str()});
    }
    return handle;
  }
}

OPWRIGHT_END_DETAIL
