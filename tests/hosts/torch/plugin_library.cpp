// Kernels for ops that adopted_ops.cpp defines, in a library of their own.
#include <cstdint>

#include <opwright/torch.hpp>

namespace ow = opwright;

namespace {

at::Tensor negated(const at::Tensor& x, int64_t /*steps*/) { return -x.to_dense(); }

at::Tensor unrelated(const at::Tensor& x, double /*scale*/) { return x; }

}  // namespace

OPWRIGHT_KERNEL(other_origin, (ow::In<T, "n"> x, ow::Out<T, "n"> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = 2; });
}

OPWRIGHT_LIBRARY(checked, m) {
  m.impl("origin").cpu(other_origin).dtypes<float>();
  m.impl("shifted").kernel("SparseCPU", negated);
}

OPWRIGHT_LIBRARY(as_is, m) { m.impl("shifted").kernel("SparseCPU", negated); }

OPWRIGHT_LIBRARY(original, m) {
  m.impl("shifted").kernel("SparseCPU", negated).kernel("SparseCsrCPU", unrelated);
}
