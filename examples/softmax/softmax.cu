// Softmax along the last dimension.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

OPWRIGHT_KERNEL(softmax, (In<T, "... n"> x, Out<T, "... n"> out)) {
  const int64_t n = x.size(1);
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const auto peak = row.max(n, [&](int64_t j) { return x(r, j); });
    const auto weight = [&](int64_t j) { return ow::exp(x(r, j) - peak); };
    const auto scale = 1 / row.sum(n, weight);
    row.each(n, [&](int64_t j) { out(r, j) = weight(j) * scale; });
  });
}

OPWRIGHT_KERNEL(softmax_backward,
                (In<T, "... n"> grad_out, In<T, "... n"> out, Out<T, "... n"> grad_x)) {
  const int64_t n = out.size(1);
  ctx.for_each_row(out.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const auto mean = row.sum(n, [&](int64_t j) { return grad_out(r, j) * out(r, j); });
    row.each(n, [&](int64_t j) { grad_x(r, j) = out(r, j) * (grad_out(r, j) - mean); });
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(softmax).dtypes<float, double, ow::float16, ow::bfloat16>().backward(softmax_backward);
}
