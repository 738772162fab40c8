// The code of docs/porting.md.
#include <opwright/torch.hpp>

namespace ow = opwright;

at::Tensor clip(const at::Tensor& x, double limit) { return x.clamp(-limit, limit); }

void clip_into(at::Tensor out, const at::Tensor& x, double limit) {  // NOLINT(performance-*)
  out.copy_(clip(x, limit));
}

at::Tensor clip_meta(const at::Tensor& x, double /*limit*/) { return at::empty_like(x); }

TORCH_LIBRARY(before, m) {
  m.def("clip(Tensor x, float limit=1.0) -> Tensor");
  m.def("clip_into(Tensor! result, Tensor input, float limit) -> ()");
  m.impl("clip", at::kCPU, clip);
  m.impl("clip", at::kMeta, clip_meta);
  m.impl("clip_into", at::kCPU, clip_into);
}

TORCH_LIBRARY(after, m) {
  ow::def<&clip>(m, "clip", ow::arg("x"), ow::arg("limit") = 1.0).fake(ow::like("x"));
  ow::def<&clip_into>(m, "clip_into").schema("(Tensor! result, Tensor input, float limit) -> ()");
}

OPWRIGHT_OP(softplus, (const at::Tensor& x, double beta = 1.0) -> at::Tensor) {
  return (x * beta).exp().log1p() / beta;
}

OPWRIGHT_OP(softplus_backward,
            (const at::Tensor& grad_out, const at::Tensor& x, double beta) -> at::Tensor) {
  return grad_out * (x * beta).sigmoid();
}

OPWRIGHT_LIBRARY(after, m) {
  m.def(softplus).any_device().backward(softplus_backward);
  m.def(softplus_backward).returns("grad_x").composite();
}
