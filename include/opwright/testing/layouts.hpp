// Copies of a tensor that keep its layout, and copies in other layouts.
#pragma once

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <opwright/hosts/torch/run/factories.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Whether its strides say where its values are. Those of a sparse or quantised tensor do not.
inline bool is_dense(const at::Tensor& tensor) {
  return is_plain(tensor) && !tensor.is_quantized();
}

/// How many elements lie from the first of a tensor to its last, with the gaps.
inline int64_t span_of(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  int64_t span = 1;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 0) return 0;
    span += (sizes[d] - 1) * strides[d];
  }
  return span;
}

/// A copy in memory of its own, with the same strides and offset. It does not require grad.
inline at::Tensor replica(const at::Tensor& given, at::ScalarType dtype, c10::Device device) {
  const at::Tensor tensor = given.detach();
  if (!is_dense(tensor)) return tensor.to(device, dtype, /*non_blocking=*/false, /*copy=*/true);
  if (tensor.is_conj()) return replica(tensor.conj(), dtype, device).conj();
  if (tensor.is_neg()) return negated_view(replica(negated_view(tensor), dtype, device));
  // All the storage, so that a kernel which ignores strides is wrong, but does not crash.
  const auto stored = static_cast<int64_t>(storage_of(tensor).nbytes() / tensor.itemsize());
  const at::Tensor copy = new_tensor({std::max(stored, tensor.numel())}, dtype, device);
  copy.narrow(0, 0, stored).copy_(tensor.as_strided({stored}, {1}, 0));
  return copy.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
}

inline at::Tensor replica(const at::Tensor& tensor) {
  return replica(tensor, tensor.scalar_type(), tensor.device());
}

/// A view of the element at a flat index.
inline at::Tensor element_at(const at::Tensor& tensor, int64_t flat) {
  at::Tensor view = tensor;
  for (int64_t d = tensor.dim(); d-- > 0; flat /= tensor.size(d)) {
    view = view.select(d, flat % tensor.size(d));
  }
  return view;
}

inline constexpr std::array kLayouts{"contiguous", "transposed", "sliced", "offset", "expanded"};

/// A tensor of the same sizes in another layout. Only "expanded" changes the values.
inline at::Tensor in_layout(std::string_view layout, const at::Tensor& tensor) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  const auto long_dimension = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; });
  if (layout == "expanded" && long_dimension != sizes.end()) {
    return contiguous_copy(tensor).narrow(long_dimension - sizes.begin(), 0, 1).expand(sizes);
  }
  std::vector<int64_t> strides(sizes.size());
  int64_t step = layout == "sliced" ? 2 : 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t d = layout == "transposed" ? i : sizes.size() - 1 - i;
    strides[d] = step;
    step *= std::max<int64_t>(sizes[d], 1);
  }
  const int64_t offset = layout == "offset" ? 3 : 0;
  return at::zeros({step + offset}, tensor.options())
      .as_strided(sizes, strides, offset)
      .copy_(tensor);
}

}  // namespace harness
OPWRIGHT_END_DETAIL
