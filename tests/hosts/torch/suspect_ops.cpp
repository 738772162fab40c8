// Ops that do other than they declare, and ops that PyTorch's tools find hard.
#include <ATen/ops/rand.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include <opwright/torch.hpp>

namespace suspect {

namespace ow = opwright;
using at::Tensor;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_OP(clear, (const Tensor& cache) -> Tensor) { return cache.zero_().clone(); }
OPWRIGHT_OP(head, (const Tensor& x) -> Tensor) { return x.narrow(0, 0, 2).clone(); }
OPWRIGHT_OP(widen, (const Tensor& x) -> Tensor) { return x.to(at::kDouble); }
OPWRIGHT_OP(same_fake, (const Tensor& x) -> Tensor) { return x.new_empty_symint(x.sym_sizes()); }
OPWRIGHT_OP(negate, (const Tensor& x) -> Tensor) { return -x; }
OPWRIGHT_OP(fixed_fake, (const Tensor& x) -> Tensor) { return x.new_empty({x.size(0)}); }
OPWRIGHT_OP(gram, (const Tensor& x) -> Tensor) { return x.t().mm(x); }

OPWRIGHT_OP(draw, (const Tensor& x, std::optional<at::Generator> source = std::nullopt) -> Tensor) {
  return at::rand(x.sizes(), std::move(source), x.options());
}

OPWRIGHT_OP(last, (const std::vector<std::vector<Tensor>>& rows) -> Tensor) {
  return rows.back().back() + 1;
}

OPWRIGHT_CPU_KERNEL(swap_in, (InOut<float, "n"> a, InOut<float, "n"> b)) {
  for (int64_t i = 0; i < a.numel(); ++i) std::swap(a[i], b[i]);
}

OPWRIGHT_CPU_KERNEL(add_to, (InOut<float, "n"> total, In<float, "n"> x)) {
  for (int64_t i = 0; i < x.numel(); ++i) total[i] += x[i];
}

OPWRIGHT_CPU_KERNEL(decay, (In<float, "n"> in, Out<float, "n"> out, double lambda,
                            std::optional<InOut<float, "n">> log = std::nullopt,
                            const std::optional<std::vector<int64_t>>& steps = std::nullopt)) {
  for (int64_t i = 0; i < in.numel(); ++i) {
    out[i] = in[i] * static_cast<float>(lambda) + (steps ? 100.F : 0.F);
    if (log) (*log)[i] = out[i];
  }
}

OPWRIGHT_CPU_KERNEL(cube, (In<float, "... n"> x, Out<float, "... n"> y,
                           Out<float, "... n", ow::saved_only> slope)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    y[i] = x[i] * x[i] * x[i];
    slope[i] = 3 * x[i] * x[i];
  }
}

OPWRIGHT_CPU_KERNEL(cube_backward, (In<float, "... n"> grad_y, In<float, "... n"> slope,
                                    Out<float, "... n"> grad_x)) {
  for (int64_t i = 0; i < slope.numel(); ++i) grad_x[i] = grad_y[i] * slope[i];
}

OPWRIGHT_CPU_KERNEL(greedy, (In<float, "n"> x, Out<float, "n"> out, bool garbled = false)) {
  if (garbled) throw std::runtime_error("caf\xE9");
  out[0] = x[0] + *ctx.template scratch<float>(INT64_MAX / 32);
}

OPWRIGHT_LIBRARY(suspect, m) {
  m.def(clear).fake(ow::like("cache"));
  m.def(clear).name("clear_eagerly");
  m.def(head).fake(same_fake);
  m.def(widen).fake(same_fake);
  m.def(negate).fake(fixed_fake);
  m.def(gram).composite();
  m.def(draw).fake(ow::like("x"));
  m.def(last).any_device();
  m.def(swap_in);
  m.def(add_to);
  m.def(add_to).name("add_to_copy");
  m.def(decay);
  m.def(cube).backward(cube_backward);
  m.def(cube).name("cast_cube").autocast(ow::Autocast::lower_precision);
  m.def(greedy);
}

}  // namespace suspect
