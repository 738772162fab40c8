// Portable ops with one planted fault each. All take x and are meant to double it.
#include <cstdint>

#include <opwright/opwright.hpp>

using opwright::In, opwright::Out;

namespace {

template <class Input, class Output>
void twice(Input x, Output out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = 2 * x[i];
}

}  // namespace

OPWRIGHT_KERNEL(skips_last_element, (In<T, "..."> x, Out<T, "..."> out)) {
  twice(x, out, out.numel() - 1);
}

OPWRIGHT_KERNEL(accumulates_into_garbage, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] += 2 * x[i];
}

// It rounds up to whole vectors of four. PyTorch's allocations are padded, so nothing crashes.
OPWRIGHT_KERNEL(writes_past_end, (In<T, "..."> x, Out<T, "..."> out)) {
  twice(x, out, out.numel());
  for (int64_t i = out.numel(); i % 4 != 0; ++i) out[i] = 0;
}

// It takes zero times what lies behind x to be zero.
OPWRIGHT_KERNEL(reads_past_end, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] = 2 * x[i] + 0 * x[i + 1];
}

OPWRIGHT_KERNEL(ignores_strides, (In<T, "m n", opwright::strided> x, Out<T, "m n"> out)) {
  for (int64_t i = 0; i < out.size(0); ++i) {
    for (int64_t j = 0; j < out.size(1); ++j) {
      out(i, j) = 2 * (x.stride(0) == 1 ? x.data()[i * x.size(1) + j] : x(i, j));
    }
  }
}

OPWRIGHT_KERNEL(wrong_gradient, (In<T, "..."> x, Out<T, "..."> out)) { twice(x, out, out.numel()); }

OPWRIGHT_KERNEL(wrong_gradient_backward, (In<T, "..."> grad_out, Out<T, "..."> grad_x)) {
  for (int64_t i = 0; i < grad_x.numel(); ++i) grad_x[i] = grad_out[i];
}

OPWRIGHT_KERNEL(wrong_tangent, (In<T, "..."> x, Out<T, "..."> out)) { twice(x, out, out.numel()); }

OPWRIGHT_KERNEL(wrong_tangent_jvp, (In<T, "..."> tangent_x, Out<T, "..."> tangent_out)) {
  for (int64_t i = 0; i < tangent_x.numel(); ++i) tangent_out[i] = 3 * tangent_x[i];
}

// In float16, the terms are too small to change the sum.
OPWRIGHT_KERNEL(sums_in_half, (In<T, "..."> x, Out<T, "..."> out)) {
  constexpr int kSteps = 96;
  for (int64_t i = 0; i < out.numel(); ++i) {
    out[i] = 64;
    for (int step = 0; step < kSteps; ++step) out[i] += x[i] / (kSteps / 2.0F);
    out[i] -= 64;
  }
}

OPWRIGHT_KERNEL(wrong_formula, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] = x[i] * x[i];
}

// Each range reads from the start of x.
OPWRIGHT_KERNEL(depends_on_threads, (In<T, "n"> x, Out<T, "n"> out)) {
  ctx.parallel_for(out.numel(), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = 2 * x[i - begin];
  });
}

// On a GPU, each thread of a row would have a `two` of its own.
OPWRIGHT_KERNEL(shares_variable, (In<T, "... n"> x, Out<T, "... n"> out)) {
  ctx.for_each_row(x.size(0), [=](opwright::Row row) {
    T two = 0;
    row.once([&] { two = 2; });
    row.each(x.size(1), [&](int64_t j) { out(row.index(), j) = two * x(row.index(), j); });
  });
}

// Every slice gets the first one's values.
OPWRIGHT_KERNEL(mixes_slices, (In<T, "... n"> x, Out<T, "... n"> out)) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] = 2 * x[i % x.size(1)];
}

OPWRIGHT_LIBRARY(broken, m) {
  m.def(skips_last_element).dtypes<float>();
  m.def(accumulates_into_garbage).dtypes<float>();
  m.def(writes_past_end).dtypes<float>();
  m.def(reads_past_end).dtypes<float>();
  m.def(ignores_strides).dtypes<float>();
  m.def(wrong_gradient).dtypes<float, double>().backward(wrong_gradient_backward);
  m.def(wrong_tangent).dtypes<float, double>().jvp(wrong_tangent_jvp);
  m.def(sums_in_half).dtypes<float, opwright::float16>();
  m.def(wrong_formula).dtypes<float>();
  m.def(depends_on_threads).dtypes<float>();
  m.def(shares_variable).dtypes<float>();
  m.def(mixes_slices).dtypes<float>();
}
