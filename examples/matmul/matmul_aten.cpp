// A matrix product that wraps the built-in one.
#include <opwright/torch.hpp>

OPWRIGHT_OP(matmul_aten, (const at::Tensor& a, const at::Tensor& b) -> at::Tensor) {
  // PyTorch traces through a composite body, which gives the fake, all derivatives and vmap.
  return a.matmul(b);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(matmul_aten).composite().doc("Like matmul, by PyTorch's own product.");
}
