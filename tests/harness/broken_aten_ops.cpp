// ATen ops with one planted fault each, and a few sound ones. All take x and are meant to double
// it.
#include <ATen/ops/empty_like.h>

#include <tuple>
#include <vector>

#include <opwright/torch.hpp>

namespace ow = opwright;
using at::Tensor;

namespace {

Tensor twice(const Tensor& x) { return x.mul(2); }

Tensor writes_input(const Tensor& x) { return x.mul_(2).clone(); }

Tensor returns_input(const Tensor& x) { return x.view_as(x); }

Tensor ignores_offset(const Tensor& x) { return x.as_strided(x.sizes(), x.strides(), 0).mul(2); }

}  // namespace

OPWRIGHT_OP(scale_each, (const std::vector<Tensor>& xs, double factor = 2)
                -> std::vector<Tensor>) {
  std::vector<Tensor> scaled;
  scaled.reserve(xs.size());
  for (const Tensor& x : xs) scaled.push_back(x.mul(factor));
  return scaled;
}

OPWRIGHT_OP(scale_each_backward,
            (const std::vector<Tensor>& grad_out, double factor) -> std::vector<Tensor>) {
  return scale_each(grad_out, factor);
}

OPWRIGHT_OP(double_and_count, (Tensor& x) -> std::tuple<Tensor&, int64_t>) {
  return {x.mul_(2), x.numel()};
}

OPWRIGHT_LIBRARY(broken, m) {
  const ow::arg x("x");
  m.def<&writes_input>("writes_input", x).fake(ow::like("x"));
  m.def<&returns_input>("returns_input", x).fake(ow::like("x")).as_is();
  m.def<&ignores_offset>("ignores_offset", x).fake(ow::like("x"));
  m.def<&twice>("wrong_fake_size", x).fake([](const Tensor& t) { return t.new_empty({1}); });
  m.def<&twice>("wrong_fake_dtype", x).fake([](const Tensor& t) { return t.to(at::kDouble); });
  m.def<&twice>("wrong_fake_strides", x).strided().fake([](const Tensor& t) {
    return at::empty_like(t, at::MemoryFormat::Contiguous);
  });
}

OPWRIGHT_LIBRARY(sound, m) {
  m.def(scale_each).any_device().backward("scale_each_backward");
  m.def(scale_each_backward).any_device().returns("grad_xs");
  m.def(double_and_count);
}
