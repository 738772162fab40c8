// Ordinary kernels, on which the checker's own draws are hard. Tests build them with and without
// debug.
#include <algorithm>
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_CPU_KERNEL(scatter, (In<float, "e"> src, In<int64_t, "e"> index,
                              Out<float, "n", ow::zeroed> out, int64_t n)) {
  ctx.parallel_for(src.numel(), [=](int64_t i) { ow::atomic_add(out[index[i]], src[i]); });
}

OPWRIGHT_CPU_KERNEL(gather, (In<float, "n"> table, In<int64_t, "e"> index, Out<float, "e"> out)) {
  ctx.parallel_for(out.numel(), [=](int64_t i) { out[i] = table[index[i]]; });
}

OPWRIGHT_CPU_KERNEL(careful_scatter, (In<float, "e"> src, In<int64_t, "e"> index,
                                      Out<float, "n", ow::zeroed> out, int64_t n)) {
  ctx.check(n > 0, "nothing is outside the shape, but there are no slots");
  ctx.parallel_for(src.numel(), [=](int64_t i) { ow::atomic_add(out[index[i]], src[i]); });
}

OPWRIGHT_CPU_KERNEL(first_or_nothing, (In<float, "n"> x, Out<float, ""> out)) {
  if (x.numel() > 0) out() = x[0];
}

// Each goes one element too far, and writes there what a guard of zeros or NaNs already holds.
OPWRIGHT_CPU_KERNEL(long_copy, (In<T, "n"> x, Out<T, "n"> out)) {
  std::copy_n(x.data(), x.numel() + 1, out.data());
}

OPWRIGHT_CPU_KERNEL(long_relu, (InOut<float, "n"> x)) {
  for (int64_t i = 0; i <= x.numel(); ++i) x.data()[i] = std::max(x.data()[i], 0.0F);
}

OPWRIGHT_KERNEL(atomic_sum, (In<T, "n"> x, Out<T, "", ow::zeroed> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { ow::atomic_add(out(), x[i]); });
}

OPWRIGHT_KERNEL(compact,
                (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, "", ow::zeroed> count)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) {
    if (x[i] > 0) out[ow::atomic_add(count(), 1)] = x[i];
  });
}

OPWRIGHT_KERNEL(racy_sum, (In<T, "n"> x, Out<T, "", ow::zeroed> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) {
    volatile T& total = out();
    total = total + x[i];
  });
}

OPWRIGHT_CPU_KERNEL(stale_scratch, (In<float, "n"> x, Out<float, "n"> out)) {
  float* const sums = ctx.template scratch<float>(x.numel());
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = sums[i] += x[i];
}

OPWRIGHT_KERNEL(each_adds, (In<float, "m n"> x, Out<float, "m"> out)) {
  ctx.for_each_row(x.size(0), [=](ow::Row row) {
    float total = 0;
    row.each(x.size(1), [&](int64_t j) { total += x(row.index(), j); });
    row.once([&] { out[row.index()] = total; });
  });
}

// It refuses to take all the time that its cost would need.
OPWRIGHT_CPU_KERNEL(triples, (In<float, "n"> x, Out<int64_t, "n", ow::zeroed> out)) {
  const int64_t n = x.numel();
  ctx.check(n < 10'000, "this would take minutes");
  ctx.parallel_for(n, [=](int64_t i) {
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t k = 0; k < n; ++k) out[i] += x[i] + x[j] < x[k] ? 1 : 0;
    }
  });
}

OPWRIGHT_LIBRARY(drawn, m) {
  m.def(scatter);
  m.def(gather);
  m.def(careful_scatter);
  m.def(first_or_nothing);
  m.def(long_copy).dtypes<float, int32_t, bool>();
  m.def(long_relu);
  m.def(compact).trim("out", "count");
  m.def(atomic_sum).dtypes<float, double>();
  m.def(racy_sum).dtypes<float, double>();
  m.def(stale_scratch);
  m.def(each_adds);
  m.def(triples);
}
