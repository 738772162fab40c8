// What a call needs of a tensor, without the cost of the public way.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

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

/// False only if it neither requires grad nor has a tangent.
inline bool is_known_to_autograd(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr;
}

OPWRIGHT_END_DETAIL
