// Autocast, functorch and tracing. What is declared here has a header that is slow, or that does
// not compile from an installation.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/ops/_add_batch_dim.h>
#include <ATen/ops/_remove_batch_dim.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <cstdint>
#include <memory>
#include <optional>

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

/// A tensor from outside a vmap, and the dimension that the vmap hides.
struct Batch {
  at::Tensor whole;
  int64_t dimension;
};

/// One torch.vmap. Or one of the older kind, which has the key Batched, and serves
/// `is_grads_batched` and the `vectorize` of torch.autograd.functional.
struct Vmap {
  /// The level of the innermost vmap that has batched a tensor, or -1.
  static int64_t level_of(at::Tensor tensor, bool is_legacy) {
    if (!is_legacy) {
      const BatchWrapper* wrapper = batch_wrapper_of(tensor);
      return wrapper != nullptr ? wrapper->level() : -1;
    }
    Vmap vmap{-1, is_legacy};
    while (tensor.key_set().has(c10::DispatchKey::Batched)) {
      ++vmap.level;
      if (const std::optional<Batch> batch = vmap.unwrap(tensor)) tensor = batch->whole;
    }
    return vmap.level;
  }

  /// Nothing, unless this vmap has batched it.
  std::optional<Batch> unwrap(const at::Tensor& tensor) const {
    if (!is_legacy) {
      const BatchWrapper* wrapper = batch_wrapper_of(tensor);
      if (wrapper == nullptr || wrapper->level() != level) return std::nullopt;
      return Batch{wrapper->value(), wrapper->bdim()};
    }
    // Only a tensor without this batch is expanded to the size that is given.
    const auto whole = [&](int64_t size) { return at::_remove_batch_dim(tensor, level, size, 0); };
    if (!tensor.key_set().has(c10::DispatchKey::Batched) || whole(0).size(0) != whole(1).size(0)) {
      return std::nullopt;
    }
    return Batch{whole(0), 0};
  }

  /// Makes the first dimension the batch.
  at::Tensor wrap(const at::Tensor& tensor) const {
    return is_legacy ? at::_add_batch_dim(tensor, 0, level)
                     : at::functorch::makeBatched(tensor, 0, level);
  }

  int64_t level;
  bool is_legacy;
};

/// The level of the functorch transform that is at work, given one that is known to exist.
inline int64_t current_transform_level(int64_t level) {
  try {
    for (;; ++level) at::functorch::getLifeHandleForLevel(level + 1);
  } catch (const c10::Error&) {
    return level;
  }
}

OPWRIGHT_END_DETAIL
