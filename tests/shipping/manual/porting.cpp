// The code of docs/start/porting.md.
#include <opwright/torch.hpp>

namespace ow = opwright;

void clip_into(at::Tensor out, const at::Tensor& x, double limit) {  // NOLINT(performance-*)
  out.copy_(x.clamp(-limit, limit));
}

at::Tensor pick(const at::Tensor& input, const at::Tensor& rows) {
  return input.index_select(0, rows);
}

at::Tensor pick_backward(const at::Tensor& grad, const at::Tensor& rows, int64_t height) {
  return grad.new_zeros({height, grad.size(1)}).index_add(0, rows, grad);
}

TORCH_LIBRARY(before, m) {
  m.def("clip_into(Tensor! result, Tensor input, float limit) -> ()");
  m.impl("clip_into", at::kCPU, clip_into);
}

TORCH_LIBRARY(after, m) {
  ow::def<&clip_into>(m, "clip_into")
      .schema("(Tensor! result, Tensor input, float limit) -> ()")
      .as_is();
}

TORCH_LIBRARY_FRAGMENT(after, m) {
  ow::def<&pick_backward>(m, "_pick_backward")
      .schema("(Tensor grad, Tensor rows, SymInt height) -> Tensor")
      .returns("grad_input")
      .as_is();
  ow::def<&pick>(m, "pick")
      .schema("(Tensor input, Tensor rows) -> Tensor")
      .backward("_pick_backward", ow::bind("grad", "grad_out"), ow::bind("height", "input.size(0)"))
      .autocast(ow::Autocast::float32, ow::cast_back)
      .as_is();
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
