// Every method of a Row, for the tests of the CPU, of the emulator and of nvcc.
#include <cstdint>
#include <vector>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

namespace {

struct Peak {
  float value;
  int32_t place;
};

/// x -> factor * x + offset. The order of two such steps matters.
struct Step {
  double factor;
  double offset;
};

template <class T>
OPWRIGHT_HD auto mean_of(ow::Row row, ow::View<const T, 2> x) {
  return row.sum(x.size(1), [&](int64_t j) { return x(row.index(), j); }) / x.size(1);
}

}  // namespace

OPWRIGHT_KERNEL(extremes, (In<T, "... n"> x, Out<ow::acc_t<T>, "... 4"> out)) {
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    using A = ow::acc_t<T>;
    const int64_t r = row.index();
    const auto at = [&](int64_t j) { return x(r, j); };
    const A sum = row.sum(x.size(1), at);
    const A max = row.max(x.size(1), at);
    const A min = row.min(x.size(1), at);
    const A from_ten = row.reduce(x.size(1), 10, at, [](A a, A b) { return a + b; });
    row.each(4, [&](int64_t j) {
      out(r, j) = j == 0 ? sum : j == 1 ? max : j == 2 ? min : from_ten;
    });
  });
}

OPWRIGHT_KERNEL(argmax, (In<float, "... n"> x, Out<int64_t, "..."> out)) {
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const Peak peak = row.reduce(
        x.size(1), Peak{-1e30F, -1},
        [&](int64_t j) { return Peak{x(row.index(), j), static_cast<int32_t>(j)}; },
        [](Peak a, Peak b) {
          return a.value > b.value || (a.value == b.value && a.place < b.place) ? a : b;
        });
    row.once([&] { out[row.index()] = peak.place; });
  });
}

OPWRIGHT_KERNEL(scans, (In<double, "... n"> x, Out<double, "... n"> sums,
                        Out<double, "... n"> states, Out<double, "..."> total)) {
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const double all = row.scan(
        x.size(1), [&](int64_t j) { return x(r, j); },
        [&](int64_t j, double sum) { sums(r, j) = sum; });
    row.scan(
        x.size(1), Step{0, 1}, [&](int64_t j) { return Step{0.5, x(r, j)}; },
        [](Step a, Step b) { return Step{a.factor * b.factor, a.offset * b.factor + b.offset}; },
        [&](int64_t j, Step step) { states(r, j) = step.offset; });
    row.once([&] { total[r] = all; });
  });
}

OPWRIGHT_KERNEL(centre, (In<T, "... n"> x, Out<T, "... n"> out, int64_t length = 0)) {
  const auto body = [=] OPWRIGHT_HD(ow::Row row) {
    const auto mean = mean_of<T>(row, x);
    row.each(x.size(1), [&](int64_t j) { out(row.index(), j) = x(row.index(), j) - mean; });
  };
  ctx.for_each_row(x.size(0), body, length);
}

// Each step reads what other lanes write, before or after they do.
OPWRIGHT_KERNEL(mirror,
                (InOut<float, "... n"> x, Out<float, "... n"> out, InOut<int64_t, "..."> calls)) {
  const int64_t n = x.size(1);
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const float first = n > 0 ? x(r, 0) : 0;
    row.each(n, [&](int64_t j) { x(r, j) -= first; });
    row.once([&] { ++calls[r]; });
    row.each(n, [&](int64_t j) { out(r, j) = x(r, n - 1 - j) + static_cast<float>(calls[r]); });
  });
}

OPWRIGHT_CPU_KERNEL(all_positive, (In<float, "... n"> x, Out<float, "... n"> out)) {
  ctx.for_each_row(x.size(0), [=](ow::Row row) {
    row.each(x.size(1), [&](int64_t j) {
      ctx.check(x(row.index(), j) > 0, "an element is not positive");
      out(row.index(), j) = x(row.index(), j);
    });
  });
}

// A fused multiplication and addition would give the square's rounding error, and not 0.
OPWRIGHT_KERNEL(square_less, (In<float, "..."> x, In<float, "..."> y, Out<float, "..."> out)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[i] * x[i] - y[i]; });
}

OPWRIGHT_KERNEL(weigh_rows, (In<float, "... n"> x, In<float, "n"> weight, Out<float, "..."> out,
                             const std::vector<int64_t>& counts)) {
  ctx.check(std::ssize(counts) == weight.numel(), "each column needs a count");
  const int64_t* count = ctx.on_device(counts);
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const float total =
        row.sum(x.size(1), [&](int64_t j) { return x(r, j) * weight[j] * float(count[j]); });
    row.once([&] { out[r] = total; });
  });
}

OPWRIGHT_LIBRARY(formula, m) {
  m.def(weigh_rows);
  m.def(extremes).dtypes<float, ow::bfloat16, int32_t>();
  m.def(argmax);
  m.def(scans);
  m.def(centre).dtypes<float>();
  m.def(mirror);
  m.def(all_positive);
  m.def(square_less);
}
