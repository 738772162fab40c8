#include <opwright/torch.hpp>
namespace ow = opwright;

OPWRIGHT_OP(times, (const at::Tensor& x, double factor = 2.0) -> at::Tensor) { return x.mul(factor); }

OPWRIGHT_KERNEL(negate, (ow::In<float, "..."> x, ow::Out<float, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = -x[i];
}

static at::Tensor multiply(const at::Tensor& x, double by) { return x.mul(by); }

OPWRIGHT_LIBRARY(aten_style, m) {
  m.def(times).any_device();
  m.def(negate);
  m.def<&multiply>("written").schema("(Tensor self, float by=5.0) -> Tensor").any_device();
}
