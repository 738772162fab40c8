// Makes the tensors that the host itself needs. PyTorch's factories are large and inline, so each
// is called in one place.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <opwright/hosts/torch/tensors.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

OPWRIGHT_GLUE inline at::Tensor empty_tensor(c10::SymIntArrayRef sizes, at::ScalarType dtype,
                                             c10::Device device) {
  return at::empty_symint(sizes, at::TensorOptions(device).dtype(dtype));
}

/// Uninitialised too. On the CPU, going around the dispatcher saves a tenth of a small call.
inline at::Tensor allocate(c10::IntArrayRef sizes, at::ScalarType dtype, c10::Device device) {
  if (device.is_cpu()) return at::detail::empty_cpu(sizes, dtype);
  return empty_tensor(c10::fromIntArrayRefSlow(sizes), dtype, device);
}

inline at::Tensor meta_tensor(c10::SymIntArrayRef sizes, at::ScalarType dtype) {
  return empty_tensor(sizes, dtype, at::kMeta);
}

/// Takes one value per size.
OPWRIGHT_COLD inline at::Tensor zero_tensor(c10::ArrayRef<IValue> sizes,
                                            const at::TensorOptions& options) {
  SizeVector<c10::SymInt> symbolic;
  for (const IValue& size : sizes) symbolic.push_back(size.toSymInt());
  return at::zeros_symint(symbolic, options);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
