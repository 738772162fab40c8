// Tells whether two tensors may share memory.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include <opwright/hosts/torch/tensors.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline int64_t address_of(const at::Tensor& tensor) {
  return reinterpret_cast<intptr_t>(tensor.const_data_ptr());
}

/// The bytes from a tensor's first element to the end of its last, leaving out the dimensions that
/// step by a multiple of `period`.
OPWRIGHT_GLUE inline int64_t byte_span(const at::Tensor& tensor, int64_t period = 0) {
  const auto element = static_cast<int64_t>(tensor.itemsize());
  const c10::IntArrayRef sizes = tensor.sizes();
  int64_t span = element;
  for (size_t d = 0; d < sizes.size(); ++d) {
    const int64_t step = tensor.strides()[d] * element;
    if (period == 0 || step % period != 0) span += (sizes[d] - 1) * step;
  }
  return span;
}

/// False only if it is certain that they do not. It recognises slices that interleave, such as the
/// queries and keys of one projection.
OPWRIGHT_GLUE inline bool may_overlap(const at::Tensor& a, const at::Tensor& b) {
  if (!is_plain(a) || !is_plain(b) || a.numel() == 0 || b.numel() == 0) return false;
  const int64_t distance = address_of(b) - address_of(a);
  if (distance >= byte_span(a) || -distance >= byte_span(b)) return false;
  for (const int64_t stride : a.strides()) {
    const int64_t period = stride * static_cast<int64_t>(a.itemsize());
    if (period == 0) continue;
    const int64_t phase = (distance % period + period) % period;
    if (byte_span(a, period) <= phase && phase + byte_span(b, period) <= period) return false;
  }
  return true;
}

/// True if a dimension steps by less than those inside it cover, as after expand or unfold.
OPWRIGHT_GLUE inline bool overlaps_itself(const at::Tensor& tensor) {
  if (!is_plain(tensor) || tensor.is_non_overlapping_and_dense() || tensor.numel() == 0)
    return false;
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  for (size_t d = 0; d < sizes.size(); ++d) {
    int64_t covered = 0;
    for (size_t inner = 0; inner < sizes.size(); ++inner) {
      if (inner != d && strides[inner] <= strides[d])
        covered += (sizes[inner] - 1) * strides[inner];
    }
    if (sizes[d] > 1 && strides[d] <= covered) return true;
  }
  return false;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
