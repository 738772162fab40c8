#include <opwright/kernel.hpp>
using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(scale_add,
                (In<T, "..."> x, In<T, "..."> y, Out<T, "..."> out, double alpha = 1.0)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[i] + T(alpha) * y[i]; });
}

OPWRIGHT_LIBRARY(demo, m) { m.def(scale_add).dtypes<float, double>(); }
