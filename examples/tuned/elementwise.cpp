// add_constant and grayscale on vectors.
#include <cstdint>

#include <opwright/opwright.hpp>

#include "simd/routines.hpp"

using opwright::In, opwright::Out, opwright::bfloat16, opwright::float16;

OPWRIGHT_CPU_KERNEL(tuned_add_constant, (In<T, "..."> x, Out<T, "..."> out, double value)) {
  const tuned::Routines& simd = tuned::routines();
  ctx.parallel_for(out.numel(), [&](int64_t begin, int64_t end) {
    simd.add_constant(tuned::kElement<T>, &x[begin], static_cast<float>(value), &out[begin],
                      end - begin);
  });
}

OPWRIGHT_CPU_KERNEL(tuned_grayscale,
                    (In<uint8_t, "... h w 3"> image, Out<uint8_t, "... h w"> gray)) {
  const tuned::Routines& simd = tuned::routines();
  ctx.parallel_for(gray.numel(), [&](int64_t begin, int64_t end) {
    simd.grayscale(&image[3 * begin], &gray[begin], end - begin);
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("add_constant").cpu(tuned_add_constant).dtypes<float, float16, bfloat16>();
  m.impl("grayscale").cpu(tuned_grayscale);
}
