// A CUDA extension as most are written, part of the way through a port. It needs nvcc and a PyTorch
// for CUDA.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

#include <opwright/torch.hpp>

#include "launch.hpp"

namespace {

namespace ow = opwright;

void shift_into(at::Tensor x, at::Tensor mix, at::Tensor out) {
  TORCH_CHECK(x.dim() == 2 && out.sizes() == x.sizes(), "x and out must be [tokens, channels]");
  TORCH_CHECK(mix.dim() == 1 && mix.size(0) == x.size(1), "mix must be [channels]");
  launch_token_shift(x.const_data_ptr<float>(), mix.const_data_ptr<float>(), out.data_ptr<float>(),
                     x.size(0), x.size(1), c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

int64_t shifted_bytes(const at::Tensor& x) { return 2 * x.numel() * x.element_size(); }

OPWRIGHT_OP(shift, (const at::Tensor& x, const at::Tensor& mix) -> at::Tensor) {
  at::Tensor out = at::empty_like(x);
  shift_into(x, mix, out);
  return out;
}

}  // namespace

OPWRIGHT_LIBRARY(token_shift, m) {
  m.def<&shift_into>("shift_into", ow::arg("x"), ow::arg("mix"), ow::arg("out"))
      .mutates("out")
      .runs_on("CUDA");
  m.def(shift).fake(ow::like("x")).runs_on("CUDA");
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("shifted_bytes", &shifted_bytes); }
