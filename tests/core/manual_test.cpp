// The kernels that docs/guides/kernels.md shows.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "support.hpp"
#include "thread_host.hpp"

OPWRIGHT_KERNEL(linear, (In<T, "... k"> x, In<T, "n k"> weight, Out<T, "... n"> out,
                         std::optional<In<T, "n">> bias = std::nullopt)) {
  const bool has_bias = bias.has_value();
  const In<T, "n"> offset = has_bias ? *bias : In<T, "n">{};
  ctx.parallel_for({out.size(0), out.size(1)}, [=] OPWRIGHT_HD(int64_t row, int64_t column) {
    ow::acc_t<T> sum = 0;
    for (int64_t k = 0; k < x.size(1); ++k) sum += x(row, k) * weight(column, k);
    if (has_bias) sum += offset[column];
    out(row, column) = T(sum);
  });
}

OPWRIGHT_LIBRARY(manual, m) { m.def(linear).dtypes<float, double, ow::float16, ow::bfloat16>(); }

OPWRIGHT_CPU_KERNEL(moving_median,
                    (In<float, "n"> x, Out<float, "count"> out, int64_t size, int64_t step = 1)) {
  ctx.check(size > 0 && step > 0, "size and step must be positive");
  ctx.parallel_for(out.numel(), [=](int64_t begin, int64_t end) {
    float* window = ctx.template scratch<float>(size);
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(&x[i * step], size, window);
      std::nth_element(window, window + size / 2, window + size);
      out[i] = window[size / 2];
    }
  });
}

OPWRIGHT_LIBRARY(manual, m) {
  m.def(moving_median).shape([](ow::Dims& d) {
    d["count"] = max((d["n"] - d["size"]) / d["step"] + 1, 0);
  });
}

OPWRIGHT_CPU_KERNEL(positives, (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, ""> count)) {
  const auto is_positive = [](float value) { return value > 0; };
  count() = std::copy_if(x.data(), x.data() + x.numel(), out.data(), is_positive) - out.data();
}

OPWRIGHT_LIBRARY(manual, m) { m.def(positives).trim("out", "count"); }

TEST(Manual, Linear) {
  const auto& op = op_named("manual::linear");
  const Array x = Array::of({2, 1, 2}, std::vector<float>{1, 2, 3, 4});
  const Array weight = Array::of({1, 2}, std::vector<float>{10, 1});
  EXPECT_EQ(ow::find_op("manual::linear").value().schema,
            "manual::linear(Tensor x, Tensor weight, Tensor? bias=None) -> Tensor");
  EXPECT_THAT(call(op, {x, weight})[0].values(), ElementsAre(12, 34));
  EXPECT_THAT(call(op, {x, weight, Array::of<float>({1}, {100})})[0].values(),
              ElementsAre(112, 134));
  EXPECT_EQ(error_of([&] { call(op, {x, Array::of({4, 3})}); }),
            "weight has 3 columns, but k = 2 (from x)\n"
            "  expected  x: [..., k]  weight: [n, k]\n"
            "  got       x: [2, 1, 2]  weight: [4, 3]");
}

TEST(Manual, MovingMedian) {
  const Array x = Array::of<float>({5}, {9, 1, 5, 2, 3});
  EXPECT_THAT(call(op_named("manual::moving_median"), {x, "3"})[0].values(), ElementsAre(5, 2, 3));
  EXPECT_THAT(call(op_named("manual::moving_median"), {x, "9"})[0].values(), ElementsAre());
}

TEST(Manual, Positives) {
  const auto results = call(op_named("manual::positives"), {Array::of<float>({3}, {-1, 4, 0})});
  EXPECT_EQ(results[0].values()[0], 4);
  EXPECT_THAT(results[1].values<int64_t>(), ElementsAre(1));
  EXPECT_EQ(schema("manual::positives"), "(Tensor x) -> Tensor");
}
