// An existing extension that has moved one op to opwright.
#include <torch/library.h>

#include <opwright/torch.hpp>

namespace ow = opwright;

at::Tensor negate(const at::Tensor& x) { return -x; }

OPWRIGHT_OP(triple, (const at::Tensor& x) -> at::Tensor) { return x * 3; }

TORCH_LIBRARY(outside, m) {
  m.def("negate(Tensor x) -> Tensor", &negate);
  ow::def(m, triple).fake(ow::like("x"));
}
