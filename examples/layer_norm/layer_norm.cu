// LayerNorm: each row less its mean and over its standard deviation, times a weight, plus a bias.
#include <opwright/kernel.hpp>
namespace ow = opwright;

OPWRIGHT_ROWWISE(layer_norm, (auto x, auto weight, auto bias, double eps = 1e-5)) {
  const auto centred = x - ow::mean(x);
  return centred * ow::rsqrt(ow::mean(centred * centred) + eps) * weight + bias;
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(layer_norm).dtypes<float, double, ow::float16, ow::bfloat16>();
}
