// Sums into tensors, for the tests of the CPU, of the emulator and of nvcc.
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_KERNEL(scatter_sum, (In<T, "e f"> source, In<int64_t, "e"> index,
                              Out<T, "n f", ow::summed> out, int64_t n)) {
  ctx.parallel_for({source.size(0), source.size(1)}, [=] OPWRIGHT_HD(int64_t e, int64_t f) {
    ctx.check(index[e] >= 0 && index[e] < n, "an index is out of range");
    out(index[e], f) += source(e, f);
  });
}

// Adjacent calls of one loop add to the same element, and so does `once`.
OPWRIGHT_KERNEL(count_into, (InOut<T, "n", ow::summed> counts, In<int32_t, "m k"> index)) {
  ctx.for_each_row(index.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    row.each(index.size(1), [&](int64_t j) { counts[index(row.index(), j)] += 1; });
    row.once([&] { counts[0] += 2; });
  });
}

OPWRIGHT_KERNEL(fold_all,
                (ow::List<In<float, "n">> xs, ow::List<Out<float, "2", ow::summed>> halves,
                 std::optional<Out<float, "", ow::summed>> total)) {
  const bool has_total = total.has_value();
  const auto sum = has_total ? *total : Out<float, "", ow::summed>{};
  ctx.parallel_for(xs, [=] OPWRIGHT_HD(int64_t k, int64_t i) {
    halves[k][i % 2] += xs[k][i];
    if (has_total) sum() += xs[k][i];
  });
}

OPWRIGHT_CPU_KERNEL(count_nested, (Out<int64_t, "", ow::summed> out, int64_t n)) {
  out() += 1;
  const auto inner = [=](int64_t) { ctx.parallel_for(n, [=](int64_t) { out() += 1; }, 1); };
  ctx.parallel_for(n, inner, 1);
}

OPWRIGHT_KERNEL(fold_atomically, (In<float, "n"> x, Out<float, "8", ow::zeroed> out)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { ow::atomic_add(out[i % 8], x[i]); });
}

OPWRIGHT_KERNEL(cumulative_sums, (In<float, "n"> x, Out<float, "n 2"> out)) {
  ctx.for_each_row(1, [=] OPWRIGHT_HD(ow::Row row) {
    const auto at = [&](int64_t j) { return x[j]; };
    row.scan(x.numel(), at, [&](int64_t j, float sum) { out(j, 0) = sum; });
    row.scan(
        x.numel(), 0.0F, at, [](float a, float b) { return a + b; },
        [&](int64_t j, float sum) { out(j, 1) = sum; });
  });
}

OPWRIGHT_KERNEL(sum_of_tenths, (Out<float, ""> out, int64_t n)) {
  const auto body = [=] OPWRIGHT_HD(ow::Row row) {
    const float sum = row.sum(n, [](int64_t) { return 0.1F; });
    row.once([&] { out() = sum; });
  };
  ctx.for_each_row(1, body);
}

OPWRIGHT_LIBRARY(formula, m) {
  m.def(scatter_sum).dtypes<float, ow::bfloat16, int32_t, ow::complex<float>>();
  m.def(count_into).dtypes<float, ow::float16>();
  m.def(fold_all);
  m.def(count_nested);
  m.def(fold_atomically);
  m.def(cumulative_sums);
  m.def(sum_of_tenths);
}
