// Makes the tensors that the host itself needs.
#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/zeros.h>

#include <opwright/hosts/torch/compat/tensor.hpp>
#include <opwright/hosts/torch/run/tensors.hpp>

OPWRIGHT_BEGIN_DETAIL

inline at::Tensor empty_tensor(c10::SymIntArrayRef sizes, at::ScalarType dtype,
                               c10::Device device) {
  return at::empty_symint(sizes, at::TensorOptions(device).dtype(dtype));
}

/// Uninitialised too.
inline at::Tensor new_tensor(c10::IntArrayRef sizes, at::ScalarType dtype, c10::Device device) {
  if (device.is_cpu()) return empty_on_cpu(sizes, dtype);
  return empty_tensor(c10::fromIntArrayRefSlow(sizes), dtype, device);
}

inline at::Tensor strided_tensor(c10::SymIntArrayRef sizes, c10::SymIntArrayRef strides,
                                 at::ScalarType dtype, c10::Device device) {
  return at::empty_strided_symint(sizes, strides, at::TensorOptions(device).dtype(dtype));
}

inline at::Tensor meta_tensor(c10::SymIntArrayRef sizes, at::ScalarType dtype) {
  return empty_tensor(sizes, dtype, at::kMeta);
}

inline at::Tensor contiguous_copy(const at::Tensor& tensor) {
  return tensor.clone(at::MemoryFormat::Contiguous);
}

/// Takes one value per size. If `model` is a tensor subclass, so is the result.
inline at::Tensor zero_tensor(c10::ArrayRef<IValue> sizes, const at::TensorOptions& options,
                              const at::Tensor& model = {}) {
  SizeVector<c10::SymInt> symbolic;
  for (const IValue& size : sizes) symbolic.push_back(size.toSymInt());
  return model.defined() ? model.new_zeros_symint(symbolic, options)
                         : at::zeros_symint(symbolic, options);
}

OPWRIGHT_END_DETAIL
