// ATen ops for the tests of calls, mutation, derivatives and transforms.
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/zeros.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include <opwright/torch.hpp>

namespace ow = opwright;
using at::Tensor;
using Tensors = std::vector<Tensor>;
using Pair = std::tuple<Tensor, Tensor>;

OPWRIGHT_OP(scale_add, (const at::Tensor& x, const at::Tensor& y, double alpha = 1.0)
                -> at::Tensor) {
  TORCH_CHECK(x.sizes() == y.sizes(), "x and y must have one shape");
  at::Tensor out = at::empty_like(x);
  const float* xs = x.const_data_ptr<float>();
  const float* ys = y.const_data_ptr<float>();
  float* outs = out.mutable_data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) outs[i] = xs[i] + static_cast<float>(alpha) * ys[i];
  return out;
}

// It reads behind what it has written, so an input that overlaps `out` would show.
OPWRIGHT_OP(reverse_into, (Tensor& out, const Tensor& x) -> void) {
  const int64_t count = x.numel();
  for (int64_t i = 0; i < count; ++i) {
    out.mutable_data_ptr<float>()[i] = x.const_data_ptr<float>()[count - 1 - i];
  }
}

OPWRIGHT_OP(bump, (Tensor& x) -> Tensor&) { return x.add_(1); }
OPWRIGHT_OP(bump_by_value, (Tensor& x) -> Tensor) { return x.add_(1); }
OPWRIGHT_OP(bump_and_sum, (Tensor& x) -> Tensor) { return x.add_(1).sum(); }

OPWRIGHT_OP(bump_both, (Tensor& a, const std::optional<Tensor>& b = std::nullopt) -> void) {
  a.add_(1);
  if (b) b->add_(10);
}

OPWRIGHT_OP(bump_all, (at::TensorList xs) -> void) {
  for (const Tensor& x : xs) x.add_(1);
}

OPWRIGHT_OP(rebind, (Tensor& x) -> void) { x = x.add(1); }
OPWRIGHT_OP(rebind_all, (Tensors& xs, std::optional<Tensor>& y, int how) -> void) {
  if (how == 0) xs[0].add_(1);
  if (how == 1) xs[0] = xs[0].add(1);
  if (how == 2) xs.clear();
  if (how == 3) y = xs[0].clone();
  if (how == 4) xs[0].t_();
}
OPWRIGHT_OP(resize, (Tensor& x) -> void) { x.resize_({7}); }

OPWRIGHT_OP(misbehave, (const Tensor& x, std::string_view how) -> Pair) {
  const Tensor fresh = x.clone();
  if (how == "input") return {fresh, x};
  if (how == "view") return {x.view(-1).view(x.sizes()), fresh};
  if (how == "twice") return {fresh, fresh};
  if (how == "size") return {fresh, x.sum()};
  if (how == "dtype") return {fresh, x.to(at::kDouble)};
  return {fresh, x.t().clone(at::MemoryFormat::Contiguous).t()};
}

OPWRIGHT_OP(strides_seen, (const Tensor& a, const Tensor& b) -> std::vector<int64_t>) {
  return {a.stride(0), b.stride(0)};
}

OPWRIGHT_OP(count_positive, (const Tensor& x) -> int64_t) { return x.gt(0).sum().item<int64_t>(); }

namespace {
int64_t ticks = 0;  // NOLINT(*-non-const-global-variables)
}

OPWRIGHT_OP(tick, (const Tensor&) -> void) { ++ticks; }
OPWRIGHT_OP(tick_count, () -> int64_t) { return ticks; }

OPWRIGHT_OP(no_fake, (const Tensor& x) -> Tensor) { return x.mul(3); }
OPWRIGHT_OP(gram, (const Tensor& x) -> Tensor) { return x.mm(x.t()); }
OPWRIGHT_OP(units, (int64_t count) -> Tensor) { return at::ones({count}); }
OPWRIGHT_OP(densify, (const Tensor& x) -> Tensor) { return x.to_dense().mul(-1); }

OPWRIGHT_OP(tile, (const Tensor& x, int64_t times) -> Tensor) { return x.repeat({times}); }
OPWRIGHT_OP(tile_fake, (const Tensor& x, const c10::SymInt& times) -> Tensor) {
  return x.new_empty_symint({x.sym_size(0) * times});
}

OPWRIGHT_OP(positives, (const Tensor& x) -> Pair) {
  const Tensor found = x.masked_select(x.gt(0));
  const Tensor padded = x.new_zeros(x.sizes());
  padded.narrow(0, 0, found.numel()).copy_(found);
  return {padded, x.gt(0).sum()};
}

// Derivatives.

OPWRIGHT_OP(cube, (const Tensor& x) -> Tensor) { return x.pow(3); }
OPWRIGHT_OP(cube_backward, (const Tensor& grad_out, const Tensor& x) -> Tensor) {
  return grad_out.mul(x.square()).mul(3);
}
OPWRIGHT_OP(cube_jvp, (const Tensor& tangent_x, const Tensor& x) -> Tensor) {
  return cube_backward(tangent_x, x);
}

OPWRIGHT_OP(weigh, (const Tensors& xs, const Tensor& weight) -> Tensors) {
  Tensors out;
  for (const Tensor& x : xs) out.push_back(x.mul(weight));
  return out;
}
OPWRIGHT_OP(weigh_backward, (const Tensors& grad_out, const Tensors& xs, const Tensor& weight)
                                -> std::tuple<Tensors, Tensor>) {
  Tensors grad_xs;
  Tensor grad_weight = weight.new_zeros({});
  for (size_t i = 0; i < xs.size(); ++i) {
    grad_xs.push_back(grad_out[i].mul(weight));
    grad_weight = grad_weight.add(grad_out[i].mul(xs[i]).sum());
  }
  return {grad_xs, grad_weight};
}

OPWRIGHT_OP(sin_cos, (const Tensor& x) -> Pair) { return {x.sin(), x.cos()}; }
// The gradient tells whether grad_cos came: without it, it is off by a factor of two.
OPWRIGHT_OP(sin_cos_backward, (const Tensor& grad_sin, const std::optional<Tensor>& grad_cos,
                               const Tensor& sin, const Tensor& cos)
                                  -> Tensor) {
  const Tensor first = grad_sin.mul(cos);
  return grad_cos ? first.sub(grad_cos->mul(sin)) : first.mul(2);
}

OPWRIGHT_OP(product, (const Tensor& a, const Tensor& b) -> Tensor) { return a.mm(b); }
OPWRIGHT_OP(product_backward, (const Tensor& grad_out, const Tensor& a, const Tensor& b,
                               bool needs_grad_a, bool needs_grad_b)
                                  -> Pair) {
  return {needs_grad_a ? grad_out.mm(b.t()) : Tensor(),
          needs_grad_b ? a.t().mm(grad_out) : Tensor()};
}

OPWRIGHT_OP(row_sums, (const Tensor& x) -> Tensor) {
  ++ticks;
  return x.sum(-1);
}

OPWRIGHT_OP(jitter, (const Tensor& x) -> Tensor) { return x + at::rand(x.sizes()); }
OPWRIGHT_OP(retype, (const Tensor& x, std::optional<at::ScalarType> dtype = std::nullopt) -> Tensor) {
  return x.to(dtype.value_or(x.scalar_type())).clone();
}

OPWRIGHT_LIBRARY(aten_ops, m) {
  m.def(reverse_into);
  m.def(bump);
  m.def(bump_by_value).fake(ow::like("x"));
  m.def(bump_and_sum).any_device();
  m.def(bump_both).mutates("b");
  m.def(bump_all).mutates("xs");
  m.def(rebind);
  m.def(rebind_all);
  m.def(resize);
  m.def(bump).name("bump_constant").non_differentiable("x");
  m.def(units).any_device();
  m.def(no_fake).name("with_kernel").any_device().cpu(no_fake);
  m.def(misbehave).returns("first", "second").fake(ow::like("x"), ow::like("x"));
  m.def(strides_seen).strided("b");
  m.def(count_positive).any_device();
  m.def(tick).side_effects();
  m.def(tick_count);
  m.def(no_fake).kernel(c10::DispatchKey::SparseCPU, densify);
  m.def(gram).any_device();
  m.def(gram).name("gram_low").any_device().autocast(ow::Autocast::lower_precision);
  m.def(gram).name("gram_full").any_device().autocast(ow::Autocast::float32);
  m.def(gram).name("gram_composite").composite();
  m.def(gram).name("gram_composite_full").composite().autocast(ow::Autocast::float32);
  m.def(jitter).composite();
  m.def(retype).any_device().autocast(ow::Autocast::float32, ow::cast_back);
  m.def(tile).fake(tile_fake);
  m.def(positives).returns("values", "count").trim("values", "count").fake([](const Tensor& x) {
    return Pair(at::empty_like(x), x.new_empty({}, at::kLong));
  });

  m.def(cube).fake(ow::like("x")).backward(cube_backward).jvp(cube_jvp);
  m.def(cube_backward).returns("grad_x").composite();
  m.def(cube_jvp).returns("tangent_out").composite();
  m.def(weigh).any_device().backward(weigh_backward);
  m.def(weigh_backward).returns("grad_xs", "grad_weight").any_device();
  m.def(sin_cos).returns("sin", "cos").any_device().backward(sin_cos_backward);
  m.def(sin_cos_backward).returns("grad_x").any_device();
  m.def(product).any_device().backward(product_backward);
  m.def(product_backward).returns("grad_a", "grad_b").any_device();

  m.def(row_sums).any_device();
  m.def(row_sums).name("row_sums_with_rule").any_device().vmap("row_sums");
}

Tensor negate(const Tensor& x) { return x.neg(); }

TORCH_LIBRARY(legacy, m) {
  m.def("by_hand(Tensor x) -> Tensor");
  m.impl("by_hand", at::kCPU, negate);
  ow::def(m, scale_add).fake(ow::like("x"));
  ow::def<&negate>(m, "negate", ow::arg("x")).any_device();
}
