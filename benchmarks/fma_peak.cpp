// An op that only multiplies and adds in registers: no kernel can do as many in less time.
#include <array>
#include <cstdint>

#include <opwright/kernel.hpp>

#include "../examples/common/tuned/simd/targets.hpp"

#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>
// highway.h must come second.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

float multiply_and_add(float x, int64_t count) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  const auto factor = hn::Set(floats, x);
  // Enough independent sums to hide the latency, with distinct values so that none can be merged.
  std::array<hn::Vec<decltype(floats)>, HWY_ARCH_ARM_A64 ? 24 : 12> sums;
  float start = 0;
  HWY_UNROLL(24)
  for (auto& sum : sums) sum = hn::Set(floats, ++start);

  const auto step = static_cast<int64_t>(sums.size() * hn::Lanes(floats));
  for (int64_t done = 0; done < count; done += step) {
    HWY_UNROLL(24)
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  auto total = hn::Zero(floats);
  HWY_UNROLL(24)
  for (const auto& sum : sums) total = hn::Add(total, sum);
  return hn::ReduceSum(floats, total);
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace peak {

HWY_EXPORT(multiply_and_add);

float run(float x, int64_t count) { return HWY_DYNAMIC_DISPATCH(multiply_and_add)(x, count); }

}  // namespace peak

OPWRIGHT_CPU_KERNEL(multiply_and_add,
                    (opwright::In<float, "n"> x, opwright::Out<float, "n"> out, int64_t count)) {
  const auto share = [=](int64_t i) { out[i] = peak::run(x[i], count / x.numel()); };
  ctx.parallel_for(x.numel(), share, /*grain=*/1);
}

OPWRIGHT_LIBRARY(peak, m) {
  m.def(multiply_and_add).doc("Does `count` fused multiply-adds, on a thread per element of x.");
}

#endif
