// One op for each kind of signature. The manual quotes them.
#include <cstdint>
#include <limits>
#include <optional>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_KERNEL_TEMPLATE((T, I), embed,
                         (In<T, "v d"> table, In<I, "..."> ids, Out<T, "... d"> out)) {
  const int64_t d = table.size(1);
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) {
    ctx.check(ids[i / d] >= 0 && ids[i / d] < table.size(0), "an id is not in the table");
    out[i] = table(ids[i / d], i % d);
  });
}

OPWRIGHT_KERNEL_TEMPLATE((T, I), embed_backward,
                         (In<T, "... d"> grad_out, In<I, "..."> ids,
                          Out<T, "v d", ow::summed> grad_table, [[maybe_unused]] int64_t v)) {
  const int64_t d = grad_out.size(1);
  ctx.parallel_for(grad_out.numel(),
                   [=] OPWRIGHT_HD(int64_t i) { grad_table(ids[i / d], i % d) += grad_out[i]; });
}

OPWRIGHT_KERNEL_TEMPLATE((T, O), convert, (In<T, "..."> x, Out<O, "..."> out)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = O(x[i]); });
}

// No input has T, so its out_dtype is bound to the dtype of x.
OPWRIGHT_KERNEL_TEMPLATE((T, O), convert_backward, (In<O, "..."> grad_out, Out<T, "..."> grad_x)) {
  ctx.parallel_for(grad_x.numel(), [=] OPWRIGHT_HD(int64_t i) { grad_x[i] = T(grad_out[i]); });
}

OPWRIGHT_KERNEL_TEMPLATE((T, Q), quantize,
                         (In<T, "... n"> x, Out<Q, "... n"> q, Out<float, "..."> scale)) {
  const float largest = std::numeric_limits<Q>::max();
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const float peak = row.max(x.size(1), [&](int64_t j) { return ow::abs(x(r, j)); });
    const float step = peak > 0 ? peak / largest : 1;
    row.once([&] { scale[r] = step; });
    row.each(x.size(1), [&](int64_t j) { q(r, j) = x(r, j) / step; });
  });
}

OPWRIGHT_KERNEL(count_up, (Out<T, "n"> out, int64_t n)) {
  ctx.parallel_for(n, [=] OPWRIGHT_HD(int64_t i) { out[i] = static_cast<T>(i); });
}

OPWRIGHT_KERNEL(mix, (In<ow::complex<T>, "..."> a, In<ow::complex<T>, "..."> b,
                      Out<ow::complex<T>, "..."> out)) {
  ctx.parallel_for(a.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = a[i] * b[i]; });
}

OPWRIGHT_KERNEL(mix_backward, (In<ow::complex<T>, "..."> grad_out, In<ow::complex<T>, "..."> a,
                               In<ow::complex<T>, "..."> b, Out<ow::complex<T>, "..."> grad_a,
                               Out<ow::complex<T>, "..."> grad_b)) {
  ctx.parallel_for(a.numel(), [=] OPWRIGHT_HD(int64_t i) {
    grad_a[i] = grad_out[i] * ow::conj(b[i]);
    grad_b[i] = grad_out[i] * ow::conj(a[i]);
  });
}

OPWRIGHT_KERNEL(complex_maths, (In<ow::complex<T>, "n"> a, In<ow::complex<T>, "n"> b,
                                Out<ow::complex<T>, "n 3"> out, Out<T, "n"> size,
                                Out<ow::complex<T>, "", ow::zeroed> total)) {
  const int64_t n = a.numel();
  ctx.parallel_for(n, [=] OPWRIGHT_HD(int64_t i) { out(i, 0) = a[i] / b[i]; });
  ctx.parallel_for(n, [=] OPWRIGHT_HD(int64_t i) { out(i, 2) = ow::exp(b[i] / ow::abs(b[i])); });
  ctx.parallel_for(n, [=] OPWRIGHT_HD(int64_t i) {
    out(i, 1) = 2 * a[i] - b[i] + 1;
    size[i] = ow::abs(a[i]);
    ow::atomic_add(total(), a[i]);
  });
}

OPWRIGHT_KERNEL(gated, (In<T, "... 2*d"> gate_up, Out<T, "... d"> out)) {
  const int64_t d = out.size(1);
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) {
    out[i] = gate_up(i / d, i % d) * gate_up(i / d, d + i % d);
  });
}

OPWRIGHT_KERNEL(pair_sums, (In<T, "n+1"> x, Out<T, "(n+1)/2"> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[2 * i] + x[2 * i + 1]; });
}

OPWRIGHT_KERNEL(share_heads,
                (In<T, "... heads d"> q, In<T, "... kv_heads d"> k, Out<T, "... heads d"> out)) {
  ctx.parallel_for(q.size(0) * q.size(1), [=] OPWRIGHT_HD(int64_t i) {
    const int64_t b = i / q.size(1);
    const int64_t h = i % q.size(1);
    for (int64_t j = 0; j < q.size(2); ++j) {
      out(b, h, j) = q(b, h, j) * k(b, h / (q.size(1) / k.size(1)), j);
    }
  });
}

OPWRIGHT_KERNEL(masked,
                (In<T, "... m n"> x, In<T, "... m n", ow::broadcast> mask, Out<T, "... m n"> out)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[i] * mask[i]; });
}

OPWRIGHT_KERNEL(masked_backward,
                (In<T, "... m n"> grad_out, In<T, "... m n"> x,
                 In<T, "... m n", ow::broadcast> mask, std::optional<Out<T, "... m n">> grad_x,
                 std::optional<Out<T, "... m n">> grad_mask)) {
  if (grad_x) {
    const auto to = *grad_x;
    ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { to[i] = grad_out[i] * mask[i]; });
  }
  if (grad_mask) {
    const auto to = *grad_mask;
    ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { to[i] = grad_out[i] * x[i]; });
  }
}

OPWRIGHT_KERNEL(outer_sum,
                (In<T, "m n", ow::broadcast> a, In<T, "m n", ow::broadcast> b, Out<T, "m n"> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = a[i] + b[i]; });
}

OPWRIGHT_KERNEL(halve_width,
                (In<T, "... c h 2*w", ow::strided> x, Out<T, "... c h w", ow::strided> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[2 * i] + x[2 * i + 1]; });
}

OPWRIGHT_KERNEL(descend,
                (ow::List<InOut<T, "...">> params, ow::List<In<T, "...">> grads, double rate)) {
  ctx.parallel_for(params, [=] OPWRIGHT_HD(int64_t k, int64_t i) {
    params[k][i] -= static_cast<T>(rate) * grads[k][i];
  });
}

OPWRIGHT_KERNEL(amplify, (In<T, "..."> x, InOut<T, "..."> gain, Out<T, "..."> out)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) {
    gain[i] += 1;
    out[i] = x[i] * gain[i];
  });
}

OPWRIGHT_KERNEL(amplify_backward,
                (In<T, "..."> dy, In<T, "..."> factor, Out<T, "..."> dx, int64_t width)) {
  ctx.check(width > 0, "the width was not bound");
  ctx.parallel_for(dx.numel(), [=] OPWRIGHT_HD(int64_t i) { dx[i] = dy[i] * factor[i]; });
}

OPWRIGHT_KERNEL(squared_norms, (ow::List<In<T, "...">> xs, Out<T, "xs"> out)) {
  ctx.for_each_row(xs.size(), [=] OPWRIGHT_HD(ow::Row row) {
    const auto x = xs[row.index()];
    const T sum = row.sum(x.numel(), [&](int64_t i) { return x[i] * x[i]; });
    row.once([&] { out[row.index()] = sum; });
  });
}

OPWRIGHT_KERNEL(squared_norms_backward, (In<T, "xs"> grad_out, ow::List<In<T, "...">> xs,
                                         ow::List<Out<T, "...">> grad_xs)) {
  ctx.parallel_for(
      xs, [=] OPWRIGHT_HD(int64_t k, int64_t i) { grad_xs[k][i] = 2 * grad_out[k] * xs[k][i]; });
}

OPWRIGHT_KERNEL(scale_rows,
                (ow::List<In<T, "m n">> xs, In<T, "n"> by, ow::List<Out<T, "m n">> out)) {
  ctx.parallel_for(
      xs, [=] OPWRIGHT_HD(int64_t k, int64_t i) { out[k][i] = xs[k][i] * by[i % by.numel()]; });
}

OPWRIGHT_KERNEL(scale_rows_backward,
                (ow::List<In<T, "m n">> grad_out, In<T, "n"> by, ow::List<Out<T, "m n">> grad_xs)) {
  ctx.parallel_for(grad_out, [=] OPWRIGHT_HD(int64_t k, int64_t i) {
    grad_xs[k][i] = grad_out[k][i] * by[i % by.numel()];
  });
}

OPWRIGHT_KERNEL(scale_rows_jvp, (ow::List<In<T, "m n">> tangent_xs, In<T, "n"> by,
                                 ow::List<Out<T, "m n">> tangent_out)) {
  ctx.parallel_for(tangent_xs, [=] OPWRIGHT_HD(int64_t k, int64_t i) {
    tangent_out[k][i] = tangent_xs[k][i] * by[i % by.numel()];
  });
}

OPWRIGHT_KERNEL(dropout, (In<T, "..."> x, Out<T, "..."> out, ow::Random random, double p = 0.5)) {
  const auto dropped = static_cast<float>(p);
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) {
    out[i] = ow::where(random.uniform(i) < dropped, 0, x[i] / (1 - dropped));
  });
}

OPWRIGHT_KERNEL(dropout_backward,
                (In<T, "..."> grad_out, Out<T, "..."> grad_x, ow::Random random, double p)) {
  const auto dropped = static_cast<float>(p);
  ctx.parallel_for(grad_x.numel(), [=] OPWRIGHT_HD(int64_t i) {
    grad_x[i] = ow::where(random.uniform(i) < dropped, 0, grad_out[i] / (1 - dropped));
  });
}

OPWRIGHT_KERNEL(noise, (Out<float, "n"> uniform, Out<float, "n"> normal, int64_t n = 4,
                        ow::Random random = {})) {
  ctx.parallel_for(n, [=] OPWRIGHT_HD(int64_t i) {
    uniform[i] = random.uniform(i);
    normal[i] = random.normal(i);
  });
}

OPWRIGHT_LIBRARY(signatures, m) {
  using ow::float8_e4m3fn, ow::float8_e5m2;
  m.def(embed)
      .dtypes<ow::Types<float, ow::bfloat16>, ow::Types<int32_t, int64_t>>()
      .backward(embed_backward)
      .autocast(ow::Autocast::lower_precision);
  m.def(convert)
      .dtypes<ow::Types<float, double>, ow::Types<float, double, ow::float16>>()
      .dtypes<ow::Types<float, ow::bfloat16>, ow::Types<float8_e4m3fn, float8_e5m2>>()
      .dtypes<ow::Types<float8_e4m3fn, float8_e5m2>, ow::Types<float>>()
      .backward(convert_backward);
  m.def(quantize).dtypes<ow::Types<float>, ow::Types<float8_e4m3fn>>();
  m.def(count_up).dtypes<float, int32_t>();
  m.def(mix).dtypes<float, double>().backward(mix_backward);
  m.def(complex_maths).dtypes<float, double>();
  m.def(gated).dtypes<float>().tags("flexible_layout");
  m.def(pair_sums).dtypes<float>();
  m.def(share_heads).dtypes<float>().shape([](ow::Dims& d) {
    d.require(d["kv_heads"] > 0, "there must be a key");
    d.require(d["heads"] % d["kv_heads"] == 0, "heads must divide by kv_heads");
  });
  m.def(masked).dtypes<float, double>().backward(masked_backward);
  m.def(outer_sum).dtypes<float>();
  m.def(halve_width).dtypes<float>();
  m.def(descend).dtypes<float, double>();
  m.def(squared_norms).dtypes<float, double>().backward(squared_norms_backward);
  m.def(scale_rows)
      .dtypes<float, double>()
      .backward(scale_rows_backward)
      .jvp(scale_rows_jvp)
      .non_differentiable("by");
  m.def(dropout).dtypes<float, double>().backward(dropout_backward);
  m.def(noise);
  m.def(amplify).dtypes<float>().backward(amplify_backward, ow::bind("dy", "grad_out"),
                                          ow::bind("factor", "gain"), ow::bind("dx", "grad_x"),
                                          ow::bind("width", "x.size(1)"));
}
