// Portable ops for the tests of derivatives.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include <opwright/opwright.hpp>

using opwright::In, opwright::Out, opwright::zeroed;

// A weight that all slices share, and an optional bias.
OPWRIGHT_KERNEL(affine, (In<T, "... n"> x, In<T, "n"> weight, Out<T, "... n"> out,
                         std::optional<In<T, "n">> bias = std::nullopt)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = x[i] * weight[i % x.size(1)] + (bias ? (*bias)[i % x.size(1)] : 0);
  }
}

OPWRIGHT_KERNEL(affine_backward, (In<T, "... n"> grad_out, In<T, "... n"> x, In<T, "n"> weight,
                                  Out<T, "... n"> grad_x, Out<T, "n", zeroed> grad_weight,
                                  Out<T, "n", zeroed> grad_bias)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    grad_x[i] = grad_out[i] * weight[i % x.size(1)];
    grad_weight[i % x.size(1)] += grad_out[i] * x[i];
    grad_bias[i % x.size(1)] += grad_out[i];
  }
}

OPWRIGHT_KERNEL(affine_jvp, (In<T, "... n"> tangent_x, In<T, "n"> tangent_weight, In<T, "... n"> x,
                             In<T, "n"> weight, Out<T, "... n"> tangent_out,
                             std::optional<In<T, "n">> tangent_bias = std::nullopt)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t j = i % x.size(1);
    tangent_out[i] = tangent_x[i] * weight[j] + x[i] * tangent_weight[j] +
                     (tangent_bias ? (*tangent_bias)[j] : 0);
  }
}

// The backward saves the result, and has a backward of its own.
OPWRIGHT_KERNEL(exponential, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = std::exp(x[i]);
}

OPWRIGHT_KERNEL(exponential_backward,
                (In<T, "..."> grad_out, In<T, "..."> out, Out<T, "..."> grad_x)) {
  for (int64_t i = 0; i < out.numel(); ++i) grad_x[i] = grad_out[i] * out[i];
}

// The gradient of `out` must be called like the input grad_out, so the definition renames it.
OPWRIGHT_KERNEL(exponential_backward_backward,
                (In<T, "..."> grad_grad_x, In<T, "..."> grad_out, In<T, "..."> out,
                 Out<T, "..."> grad_grad_out, Out<T, "..."> grad_result)) {
  for (int64_t i = 0; i < out.numel(); ++i) {
    grad_grad_out[i] = grad_grad_x[i] * out[i];
    grad_result[i] = grad_grad_x[i] * grad_out[i];
  }
}

// The backward needs only a size. `peak` and `index` carry no gradient.
OPWRIGHT_KERNEL(summary, (In<T, "n"> x, Out<T, ""> sum, Out<T, ""> mean, Out<T, ""> peak,
                          Out<int64_t, ""> index)) {
  sum() = 0;
  for (int64_t i = 0; i < x.numel(); ++i) sum() += x[i];
  mean() = sum() / static_cast<T>(x.numel());
  index() = std::max_element(x.data(), x.data() + x.numel()) - x.data();
  peak() = x[index()];
}

OPWRIGHT_KERNEL(summary_backward,
                (In<T, ""> grad_sum, In<T, ""> grad_mean, Out<T, "n"> grad_x, int64_t n)) {
  std::fill_n(grad_x.data(), n, grad_sum() + grad_mean() / static_cast<T>(n));
}

OPWRIGHT_KERNEL(product, (In<T, "..."> x, In<T, "..."> y, Out<T, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * y[i];
}

OPWRIGHT_KERNEL(product_backward, (In<T, "..."> grad_out, In<T, "..."> y, Out<T, "..."> grad_x)) {
  for (int64_t i = 0; i < y.numel(); ++i) grad_x[i] = grad_out[i] * y[i];
}

OPWRIGHT_KERNEL(product_jvp, (In<T, "..."> tangent_x, In<T, "..."> y, Out<T, "..."> tangent_out)) {
  for (int64_t i = 0; i < y.numel(); ++i) tangent_out[i] = tangent_x[i] * y[i];
}

// The backward sees x only through the hidden slope.
OPWRIGHT_KERNEL(sine,
                (In<T, "..."> x, Out<T, "..."> out, Out<T, "...", opwright::saved_only> slope)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = std::sin(x[i]);
    slope[i] = std::cos(x[i]);
  }
}

OPWRIGHT_KERNEL(sine_backward, (In<T, "..."> grad_out, In<T, "..."> slope, Out<T, "..."> grad_x)) {
  for (int64_t i = 0; i < slope.numel(); ++i) grad_x[i] = grad_out[i] * slope[i];
}

OPWRIGHT_KERNEL(sine_backward_backward,
                (In<T, "..."> grad_grad_x, In<T, "..."> grad_out, Out<T, "..."> grad_slope)) {
  for (int64_t i = 0; i < grad_out.numel(); ++i) grad_slope[i] = grad_grad_x[i] * grad_out[i];
}

OPWRIGHT_KERNEL(sine_jvp, (In<T, "..."> tangent_x, In<T, "..."> slope, Out<T, "..."> tangent_out)) {
  for (int64_t i = 0; i < slope.numel(); ++i) tangent_out[i] = tangent_x[i] * slope[i];
}

// Three ops that are wrappers, each for another reason. They count the runs of their kernels.
static int64_t runs = 0;

OPWRIGHT_KERNEL(run_count, (Out<int64_t, ""> out)) { out() = runs; }

OPWRIGHT_KERNEL(hiding, (In<float, "n"> x, Out<float, "n"> out,
                         Out<float, "n", opwright::saved_only> slope)) {
  ++runs;
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = x[i] * x[i];
    slope[i] = 2 * x[i];
  }
}

OPWRIGHT_KERNEL(hiding_backward,
                (In<float, "n"> grad_out, In<float, "n"> slope, Out<float, "n"> grad_x)) {
  for (int64_t i = 0; i < slope.numel(); ++i) grad_x[i] = grad_out[i] * slope[i];
}

OPWRIGHT_KERNEL(drawing, (In<float, "n"> x, Out<float, "n"> out, opwright::Random random)) {
  ++runs;
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * random.uniform(i);
}

OPWRIGHT_KERNEL(drawing_backward,
                (In<float, "n"> grad_out, Out<float, "n"> grad_x, opwright::Random random)) {
  for (int64_t i = 0; i < grad_x.numel(); ++i) grad_x[i] = grad_out[i] * random.uniform(i);
}

// It leaves out the last element.
OPWRIGHT_KERNEL(trimming, (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, ""> count)) {
  ++runs;
  count() = x.numel() - 1;
  std::copy_n(x.data(), count(), out.data());
}

OPWRIGHT_KERNEL(trimming_backward, (In<float, "c"> grad_out, Out<float, "n", zeroed> grad_x,
                                    [[maybe_unused]] int64_t n)) {
  std::copy_n(grad_out.data(), grad_out.numel(), grad_x.data());
}

OPWRIGHT_ELEMENTWISE(times, (auto a, auto b)) { return a * b; }

OPWRIGHT_LIBRARY(portable, m) {
  m.def(run_count);
  m.def(hiding).backward(hiding_backward);
  m.def(drawing).backward(drawing_backward).autocast(opwright::Autocast::float32);
  m.def(trimming).trim("out", "count").backward(trimming_backward);
  m.def(times).dtypes<double>();
  m.def(affine).dtypes<float, double>().backward(affine_backward).jvp(affine_jvp);
  m.def(exponential).dtypes<double>().backward(exponential_backward);
  m.def(exponential_backward).dtypes<double>().backward(exponential_backward_backward);
  m.def(exponential_backward_backward).dtypes<double>().returns("grad_grad_out", "grad_out");
  m.def(summary).dtypes<double>().backward(summary_backward).non_differentiable("peak");
  m.def(summary).name("summary_unmarked").dtypes<double>().backward(summary_backward);
  m.def(product).dtypes<double>().backward(product_backward).jvp(product_jvp);
  m.def(product)
      .name("masked")
      .dtypes<double>()
      .backward(product_backward)
      .jvp(product_jvp)
      .non_differentiable("y");
  m.def(sine).dtypes<double>().backward(sine_backward).jvp(sine_jvp);
  m.def(sine_backward).dtypes<double>().backward(sine_backward_backward);
}
