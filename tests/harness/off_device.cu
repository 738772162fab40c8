// Kernels that are right on a CPU, and on a GPU would reach for the other device's memory.
#include <cstdint>
#include <string>
#include <vector>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(scale, (In<float, "n"> x, In<float, ""> factor, Out<float, "n"> out,
                        std::string mistake)) {
  const bool reads_early = mistake == "read";
  const float early = reads_early ? factor() : 0;
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = (reads_early ? early : factor()) * x[i]; });
  if (mistake == "write" && x.numel() > 0) out[0] = 0;
  if (mistake == "capture") {
    const std::vector<float> none;
    ctx.parallel_for(1, [=](int64_t i) { ctx.check(std::ssize(none) == i, "it is empty"); });
  }
}

OPWRIGHT_LIBRARY(off_device, m) { m.def(scale); }
