// The cross-entropy of each row of logits. The backward needs no stored probabilities.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

// `log_total` is saved in two parts. In their sum, a large peak would round the rest away.
OPWRIGHT_KERNEL(cross_entropy,
                (In<T, "... n"> logits, In<int64_t, "..."> target, Out<T, "..."> loss,
                 Out<ow::acc_t<T>, "... 2", ow::saved_only> log_total,
                 int64_t ignore_index = -100)) {
  const int64_t n = logits.size(1);
  ctx.for_each_row(logits.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const bool counts = target[r] != ignore_index;
    ctx.check(!counts || (target[r] >= 0 && target[r] < n), "a target is not one of the classes");
    const auto peak = row.max(n, [&](int64_t j) { return logits(r, j); });
    const auto rest = ow::log(row.sum(n, [&](int64_t j) { return ow::exp(logits(r, j) - peak); }));
    row.once([&] {
      log_total(r, 0) = peak;
      log_total(r, 1) = rest;
      loss[r] = counts ? peak - logits(r, target[r]) + rest : 0;
    });
  });
}

OPWRIGHT_KERNEL(cross_entropy_backward,
                (In<T, "..."> grad_loss, In<T, "... n"> logits, In<int64_t, "..."> target,
                 In<ow::acc_t<T>, "... 2"> log_total, Out<T, "... n"> grad_logits,
                 int64_t ignore_index)) {
  ctx.for_each_row(logits.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const auto scale = ow::where(target[r] != ignore_index, grad_loss[r], 0);
    const auto peak = log_total(r, 0);
    const auto rest = log_total(r, 1);
    row.each(logits.size(1), [&](int64_t j) {
      grad_logits(r, j) = scale * (ow::exp(logits(r, j) - peak - rest) - (j == target[r]));
    });
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(cross_entropy)
      .dtypes<float, double, ow::float16, ow::bfloat16>()
      .backward(cross_entropy_backward);
}
