// Ops without a backward, which Python gives them.
#include <opwright/kernel.hpp>

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(square, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * x[i];
}

OPWRIGHT_KERNEL(cube, (In<T, "..."> x, Out<T, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * x[i] * x[i];
}

OPWRIGHT_LIBRARY(prototyped, m) {
  m.def(square).dtypes<float, double>();
  m.def(cube).dtypes<float, double>();
}
