// Autocast, functorch and tracing. What is declared here has a header that is slow, or that does
// not compile from an installation.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <cstdint>
#include <memory>

#include <opwright/base/config.hpp>

// NOLINTBEGIN(readability-identifier-naming)
namespace at::autocast {
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
}  // namespace at::autocast

namespace at::functorch {
TORCH_API const std::shared_ptr<bool>& getLifeHandleForLevel(int64_t level);
}  // namespace at::functorch
// NOLINTEND(readability-identifier-naming)

OPWRIGHT_BEGIN_DETAIL

using at::autocast::cached_cast;
using at::autocast::get_autocast_dtype;

/// Whether a compiler is making a graph without mutation of this thread's calls.
inline bool is_functionalizing() {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FUNCTIONAL)
      .has_value();
}

/// Whether this thread's calls are traced, or run on fake tensors.
inline bool is_tracing() {
  using Modes = c10::impl::TorchDispatchModeTLS;
  using Mode = c10::impl::TorchDispatchModeKey;
  return is_functionalizing() || Modes::get_mode(Mode::PROXY) || Modes::get_mode(Mode::FAKE);
}

/// What one vmap puts around a tensor.
using BatchWrapper = at::functorch::BatchedTensorImpl;

/// The outermost one, or null.
inline const BatchWrapper* batch_wrapper_of(const at::Tensor& tensor) {
  return at::functorch::maybeGetBatchedImpl(tensor);
}

/// Makes the first dimension the batch of the vmap at `level`.
inline at::Tensor wrap_batch(const at::Tensor& tensor, int64_t level) {
  return at::functorch::makeBatched(tensor, 0, level);
}

/// The level of the functorch transform that is at work, given one that is known to exist.
inline int64_t current_transform_level(int64_t level) {
  try {
    for (;; ++level) at::functorch::getLifeHandleForLevel(level + 1);
  } catch (const c10::Error&) {
    return level;
  }
}

OPWRIGHT_END_DETAIL
