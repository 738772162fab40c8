// All that differs between the supported versions of PyTorch, and all that is declared here because
// PyTorch's header for it is slow or does not compile from an installation.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/stable/c/shim.h>
#include <torch/version.h>

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <opwright/base/error.hpp>

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 10
#error "opwright needs PyTorch 2.10 or later"
#endif

// NOLINTBEGIN(readability-identifier-naming)
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace at::functorch {
TORCH_API const std::shared_ptr<bool>& getLifeHandleForLevel(int64_t level);
}  // namespace at::functorch
// NOLINTEND(readability-identifier-naming)

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Tools can look for this text in a library before they load it.
__attribute__((used)) inline constexpr const char* kBuiltFor =
    "opwright torch host for PyTorch " C10_STRINGIZE(TORCH_VERSION_MAJOR) "." C10_STRINGIZE(
        TORCH_VERSION_MINOR) ".";

/// Why this binary cannot use the PyTorch that is running, or nothing.
OPWRIGHT_COLD inline std::string version_mismatch() {
  const uint64_t running = aoti_torch_abi_version();
  const uint64_t major = running >> 56U;
  const uint64_t minor = (running >> 48U) & 0xFFU;
  if (major == TORCH_VERSION_MAJOR && minor == TORCH_VERSION_MINOR) return {};
  return concat({"this library was built for PyTorch ", TORCH_VERSION_MAJOR, ".",
                 TORCH_VERSION_MINOR, ", but PyTorch ", major, ".", minor,
                 " is running. Rebuild it"});
}

/// A shared_ptr in 2.10, and an intrusive_ptr from 2.13.
using NodePointer = decltype(torch::autograd::Edge::function);

template <class Node, class... Args>
auto make_node(Args&&... args) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(std::forward<Args>(args)...);
  } else {
    // This deleter frees a long chain of nodes without recursion.
    return std::shared_ptr<Node>(new Node(std::forward<Args>(args)...),
                                 [](Node* node) { deleteNode(node); });
  }
}

/// Tells PyTorch's hooks, where it has them, that a node is complete.
template <class Pointer>
void announce_node([[maybe_unused]] const Pointer& node) {
  if constexpr (requires { fire_node_creation_hooks(node); }) fire_node_creation_hooks(node);
}

/// The base of a node that frees what it has saved as soon as only weak references are left.
template <class Base = torch::autograd::Node>
struct ReleasingNode : Base {
  using Base::Base;
};

template <class Base>
  requires std::is_base_of_v<c10::intrusive_ptr_target, Base>
struct ReleasingNode<Base> : Base {
  using Base::Base;

  void release_resources() override {
    this->release_variables();
    if constexpr (requires(Base& node) { node.release_resources(); }) Base::release_resources();
  }
};

/// The level of the functorch transform that is at work, given one that is known to exist.
OPWRIGHT_COLD inline int64_t current_transform_level(int64_t level) {
  try {
    for (;; ++level) at::functorch::getLifeHandleForLevel(level + 1);
  } catch (const c10::Error&) {
    return level;
  }
}

/// The current stream of a CUDA device, as a cudaStream_t.
template <class Stream = c10::Stream>
void* current_cuda_stream(c10::Device device) {
  const Stream stream = c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    // Before native_handle existed, only libtorch_cuda could say, and a CPU build lacks that.
    using Query = AOTITorchError (*)(int32_t, void**);
    static const auto query = reinterpret_cast<Query>(dlsym(
        dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD), "aoti_torch_get_current_cuda_stream"));
    void* handle = nullptr;
    if (query == nullptr || query(device.index(), &handle) != AOTI_TORCH_SUCCESS) {
      fail({"PyTorch does not tell the current stream of ", device.str()});
    }
    return handle;
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
