// What a call needs of a tensor, without the cost of the public way.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <cstdint>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Going around the dispatcher saves a tenth of a small call.
inline at::Tensor empty_on_cpu(c10::IntArrayRef sizes, at::ScalarType dtype) {
  return at::detail::empty_cpu(sizes, dtype);
}

/// Null where `Tensor::storage` would throw.
inline const c10::Storage& storage_of(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->unsafe_storage();
}

/// What tells one storage from another.
inline const void* identity_of(const c10::Storage& storage) {
  return storage.unsafeGetStorageImpl();
}

inline at::Tensor negated_view(const at::Tensor& tensor) { return tensor._neg_view(); }

/// An inference tensor has none, and gives 0.
inline uint32_t version_of(const at::Tensor& tensor) {
  const c10::VariableVersion& counter = tensor.unsafeGetTensorImpl()->version_counter();
  return counter.enabled() ? counter.current_version() : 0;
}

inline void set_version(const at::Tensor& tensor, uint32_t version) {
  c10::VariableVersion counter = tensor.unsafeGetTensorImpl()->version_counter();
  if (counter.enabled()) counter.set_version(version);
}

/// False only if it neither requires grad nor has a tangent.
inline bool is_known_to_autograd(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr;
}

OPWRIGHT_END_DETAIL
