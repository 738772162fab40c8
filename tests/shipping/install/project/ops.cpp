#include <opwright/opwright.hpp>

OPWRIGHT_KERNEL(triple, (opwright::In<float, "..."> x, opwright::Out<float, "..."> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = 3 * x[i]; });
}

OPWRIGHT_LIBRARY(outside, m) { m.def(triple); }
