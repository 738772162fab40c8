// Formulas with reductions, several results or fixed dtypes, for the tests of every host, of the
// emulator and of nvcc.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;

OPWRIGHT_ROWWISE(logsumexp, (auto x)) {
  const auto peak = ow::amax(x);
  return ow::per_row(peak + ow::log(ow::sum(ow::exp(x - peak))));
}

OPWRIGHT_ROWWISE(add_norm, (auto x, auto residual, ow::Of<float> weight)) {
  const auto h = x + residual;
  const auto scale = ow::rsqrt(ow::mean(h * h) + 1e-6);
  return ow::results(h * scale * (1 + weight), h, ow::per_row(scale));
}

OPWRIGHT_ELEMENTWISE(fill, (auto x, ow::Of<bool> mask, double value)) {
  return ow::where(mask, value, x);
}

OPWRIGHT_ELEMENTWISE(polar, (ow::Of<int8_t> sign, auto x, ow::Of<float> y)) {
  return ow::results(sign * ow::sqrt(x * x + y * y), ow::atan2(y, x));
}

// Its terms are products, which a pass must round as the others do to find the ties again.
OPWRIGHT_ROWWISE(span, (auto x, auto scale, auto shift)) {
  const auto y = x * scale + shift;
  return ow::results(y - ow::amax(y), ow::per_row(ow::amin(y) + ow::detach(ow::sum(y))));
}

OPWRIGHT_ROWWISE(masked_mean, (ow::Of<bool> mask, auto x)) {
  const auto counts = mask && x > -2;
  if (ow::sum(counts) == 0) return ow::per_row(0);
  return ow::per_row(ow::sum(ow::where(counts, x, 0)) / ow::sum(counts));
}

// How many reductions it has is known only in the call.
OPWRIGHT_ROWWISE(refine, (auto x, int64_t rounds)) {
  for (int64_t k = 0; k < rounds; ++k) x = ow::tanh(x - ow::mean(x * x));
  return x > 0 ? x : 0.5 * x;
}

OPWRIGHT_ROWWISE(misuse, (auto x, int64_t kind)) {
  if (kind == 0) return ow::per_row(x > 0 ? ow::sum(x) : ow::mean(x));
  if (kind == 1) return ow::per_row(x - ow::mean(x));
  if (kind == 2) return ow::per_row(ow::sum(kind > 0 ? 1 : x));
  const auto mean = ow::mean(x);
  return ow::per_row(x > mean ? 1 : mean);
}

OPWRIGHT_LIBRARY(formula, m) {
  m.def(logsumexp).dtypes<float>();
  m.def(add_norm).dtypes<double, ow::bfloat16>();
  m.def(fill).dtypes<float>();
  m.def(polar).dtypes<ow::bfloat16>();
  m.def(span).dtypes<float>();
  m.def(masked_mean).dtypes<float>();
  m.def(refine).dtypes<float>();
  m.def(misuse).dtypes<float>();
}
