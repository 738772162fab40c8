#include <opwright/opwright.hpp>

OPWRIGHT_KERNEL(negate, (opwright::In<float, "..."> x, opwright::Out<float, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = -x[i];
}

OPWRIGHT_LIBRARY(probe, m) { m.def(negate); }
OPWRIGHT_LIBRARY(elsewhere, m) { m.def(negate); }
