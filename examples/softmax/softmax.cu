// Softmax along the last dimension.
#include <opwright/kernel.hpp>
namespace ow = opwright;

OPWRIGHT_ROWWISE(softmax, (auto x)) {
  const auto e = ow::exp(x - ow::amax(x));
  return e / ow::sum(e);
}

OPWRIGHT_LIBRARY(examples, m) { m.def(softmax).dtypes<float, double, ow::float16, ow::bfloat16>(); }
