// add_constant on vectors.
#include <cstdint>

#include <opwright/kernel.hpp>

#include "../../common/tuned/simd/routines.hpp"

using opwright::In, opwright::Out, opwright::bfloat16, opwright::float16;

OPWRIGHT_CPU_KERNEL(tuned_add_constant, (In<T, "..."> x, Out<T, "..."> out, double value)) {
  const tuned::Routines& simd = tuned::routines();
  ctx.parallel_for(out.numel(), [&](int64_t begin, int64_t end) {
    simd.add_constant(tuned::kElement<T>, &x[begin], static_cast<float>(value), &out[begin],
                      end - begin);
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("add_constant").cpu(tuned_add_constant).dtypes<float, float16, bfloat16>();
}
