// ATen ops with one planted fault each, and a few sound ones. All take x and are meant to double
// it.
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include <string>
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

Tensor channels_last(const Tensor& x) {
  TORCH_CHECK(x.stride(0) == 1 && x.scalar_type() == at::kFloat, "not supported");
  return x.mul(2);
}

Tensor ignores_strides(const Tensor& x) { return x.as_strided({x.numel()}, {1}).mul(2); }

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
  m.def<&returns_input>("returns_input", x).any_device().as_is();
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

// The same functions by hand, with `.as_is()`, and without it.
TORCH_LIBRARY(by_hand, m) {
  const auto def = [&](const std::string& name, Tensor (*function)(const Tensor&)) {
    m.def((name + "(Tensor x) -> Tensor").c_str()).impl(name.c_str(), at::kCPU, function);
  };
  def("twice", twice);
  def("python_rules", twice);
  def("channels_last", channels_last);
  def("ignores_strides", ignores_strides);
  def("writes_input", writes_input);
  def("returns_input", returns_input);
}

OPWRIGHT_LIBRARY(adopted, m) {
  const ow::arg x("x");
  m.def<&twice>("twice", x).as_is();
  m.def<&twice>("python_rules", x).as_is();
  m.def<&channels_last>("channels_last", x).as_is();
  m.def<&ignores_strides>("ignores_strides", x).as_is();
  m.def<&writes_input>("writes_input", x).as_is();
  m.def<&returns_input>("returns_input", x).as_is();
}

OPWRIGHT_LIBRARY(ported, m) {
  const ow::arg x("x");
  m.def<&twice>("python_rules", x);
  m.def<&channels_last>("channels_last", x).strided();
  m.def<&ignores_strides>("ignores_strides", x).strided();
  m.def<&writes_input>("writes_input", x);
}
