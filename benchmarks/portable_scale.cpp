// The op of torch_by_hand.cpp, as a portable kernel.
#include <opwright/kernel.hpp>

namespace ow = opwright;

OPWRIGHT_KERNEL(portable, (ow::In<float, "..."> x, ow::Out<float, "..."> out, double alpha)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = static_cast<float>(alpha) * x[i]; });
}

OPWRIGHT_KERNEL(portable_backward,
                (ow::In<float, "..."> grad_out, ow::Out<float, "..."> grad_x, double alpha)) {
  ctx.parallel_for(grad_x.numel(),
                   [=](int64_t i) { grad_x[i] = static_cast<float>(alpha) * grad_out[i]; });
}

OPWRIGHT_LIBRARY(bench, m) { m.def(portable).backward(portable_backward); }
