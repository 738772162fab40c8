// Grayscale on vectors.
#include <cstdint>

#include <opwright/kernel.hpp>

#include "../../common/tuned/simd/routines.hpp"

using opwright::In, opwright::Out;

OPWRIGHT_CPU_KERNEL(tuned_grayscale,
                    (In<uint8_t, "... h w 3"> image, Out<uint8_t, "... h w"> gray)) {
  const tuned::Routines& simd = tuned::routines();
  ctx.parallel_for(gray.numel(), [&](int64_t begin, int64_t end) {
    simd.grayscale(&image[3 * begin], &gray[begin], end - begin);
  });
}

OPWRIGHT_LIBRARY(examples, m) { m.impl("grayscale").cpu(tuned_grayscale); }
