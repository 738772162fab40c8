// The ATen kernel that both sides of the PyTorch benchmarks register.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>

inline at::Tensor scale(const at::Tensor& x, double alpha) {
  TORCH_CHECK(x.is_contiguous());
  at::Tensor out = at::empty_like(x);
  const float* from = x.const_data_ptr<float>();
  float* to = out.mutable_data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) to[i] = static_cast<float>(alpha) * from[i];
  return out;
}
