// RMSNorm: each row over its root mean square, times a weight.
#include <opwright/kernel.hpp>
namespace ow = opwright;

OPWRIGHT_ROWWISE(rms_norm, (auto x, auto weight, double eps = 1e-6)) {
  return x * ow::rsqrt(ow::mean(x * x) + eps) * weight;
}

// A Transformer's block adds to the residual stream and normalises it, and goes on with both.
OPWRIGHT_ROWWISE(add_rms_norm, (auto x, auto residual, auto weight, double eps = 1e-6)) {
  const auto stream = x + residual;
  return ow::results(stream * ow::rsqrt(ow::mean(stream * stream) + eps) * weight, stream);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(rms_norm).dtypes<float, double, ow::float16, ow::bfloat16>();
  m.def(add_rms_norm).dtypes<float, double, ow::float16, ow::bfloat16>();
}
