// A portable op with a backward by hand, whose compile time is measured.
#include <cmath>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(swiglu, (In<T, "..."> gate, In<T, "..."> up, Out<T, "..."> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) {
    const T sigmoid = 1 / (1 + std::exp(-gate[i]));
    out[i] = gate[i] * sigmoid * up[i];
  });
}

OPWRIGHT_KERNEL(swiglu_backward, (In<T, "..."> grad_out, In<T, "..."> gate, In<T, "..."> up,
                                  Out<T, "..."> grad_gate, Out<T, "..."> grad_up)) {
  ctx.parallel_for(grad_out.numel(), [=] OPWRIGHT_HD(int64_t i) {
    const T sigmoid = 1 / (1 + std::exp(-gate[i]));
    grad_gate[i] = grad_out[i] * up[i] * sigmoid * (1 + gate[i] * (1 - sigmoid));
    grad_up[i] = grad_out[i] * gate[i] * sigmoid;
  });
}

OPWRIGHT_LIBRARY(my_ops, m) { m.def(swiglu).dtypes<float, double>().backward(swiglu_backward); }
