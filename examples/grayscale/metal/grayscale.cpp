// RGB to grayscale on Apple GPUs.
#include <opwright/kernel.hpp>

namespace {

// Metal would fuse a multiplication with an addition. `volatile` makes it round each step.
constexpr const char* kSource = R"metal(
kernel void grayscale(device const uchar* image [[buffer(0)]], device uchar* gray [[buffer(1)]],
                      uint pixel [[thread_position_in_grid]]) {
  device const uchar* rgb = image + 3 * ulong(pixel);
  volatile float red = 0.21f * float(rgb[0]);
  volatile float green = 0.71f * float(rgb[1]);
  volatile float blue = 0.07f * float(rgb[2]);
  volatile float red_and_green = red + green;
  gray[pixel] = uchar(fmin(red_and_green + blue, 255.0f));
}
)metal";

}  // namespace

OPWRIGHT_LIBRARY(examples, m) { m.impl("grayscale").mps(kSource, "grayscale"); }
