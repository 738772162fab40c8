// RGB to grayscale. Build it with -ffp-contract=off (nvcc: --fmad=false): each step is rounded.
#include <cstdint>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(grayscale, (In<uint8_t, "... h w 3"> image, Out<uint8_t, "... h w"> gray)) {
  ctx.parallel_for(gray.numel(), [=] OPWRIGHT_HD(int64_t pixel) {
    const float red = image[3 * pixel];
    const float green = image[3 * pixel + 1];
    const float blue = image[3 * pixel + 2];
    const float luma = (0.21F * red + 0.71F * green) + 0.07F * blue;
    gray[pixel] = static_cast<uint8_t>(luma < 255.0F ? luma : 255.0F);
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(grayscale).doc("Converts RGB images to gray: 0.21 R + 0.71 G + 0.07 B, truncated.");
}
