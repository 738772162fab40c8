// What a portable kernel works with: views, element types and ctx.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "support.hpp"
#include "thread_host.hpp"

namespace {

using ow::bfloat16, ow::float16, ow::View;
using CpuContext = ow::Context<ow::Device::cpu>;

static_assert(std::is_trivially_copyable_v<In<float, "... m n", ow::strided>>);
static_assert(std::is_trivially_copyable_v<Out<float16, "">>);
static_assert(std::is_same_v<decltype(In<float, "n">()[0]), const float&>);
static_assert(std::is_same_v<ow::acc_t<bfloat16>, float> &&
              std::is_same_v<ow::acc_t<double>, double>);
static_assert(std::is_same_v<ow::acc_t<uint8_t>, int64_t> &&
              std::is_same_v<ow::acc_t<uint64_t>, uint64_t>);

TEST(Views, AreRowMajor) {
  std::array<int, 24> data{};
  const Numbers sizes{2, 3, 4};
  const View<int, 3> view(data.data(), sizes.data());
  EXPECT_EQ(&view(1, 2, 3), &data[23]);
  EXPECT_EQ(&view(1, uint8_t{0}, size_t{2}), &view[14]);
  EXPECT_THAT((Numbers{view.numel(), view.size(0), view.size(-1), view.stride(0), view.stride(-1)}),
              ElementsAre(24, 2, 4, 12, 1));

  const View<int, 0> scalar(data.data(), nullptr);
  EXPECT_EQ(&scalar(), data.data());
  EXPECT_EQ(scalar.numel(), 1);
}

TEST(Views, IndexBeyond32Bits) {
  // The strides cancel, so large indices still land in a small array.
  std::array<int, 2> data{};
  constexpr int64_t kLarge = 3ULL << 30U;
  const Numbers sizes{kLarge / 2, kLarge};
  const Numbers strides{-2, 1};
  const View<int, 2, true> view(data.data(), sizes.data(), strides.data());
  EXPECT_EQ(view.numel(), kLarge / 2 * kLarge);
  EXPECT_EQ(&view(kLarge / 2 - 1, kLarge - 1), &data[1]);
  EXPECT_EQ(&view[view.numel() - 1], &data[1]);
}

OPWRIGHT_KERNEL(gather,
                (In<T, "... n", ow::strided> x, Out<T, "... n"> flat, Out<T, "... n"> indexed)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) {
    flat[i] = x[i];
    indexed[i] = x(i / x.size(1), i % x.size(1));
  });
}

OPWRIGHT_KERNEL(copy, (In<T, "..."> x, Out<T, "..."> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = x[i]; });
}

/// A view of 0, 1, 2 and so on, so that each element tells its offset.
Array layout(const Numbers& sizes, const Numbers& strides) {
  std::vector<float> offsets(128);
  std::iota(offsets.begin(), offsets.end(), 0.0F);
  Array array = Array::of({128}, offsets);
  array.sizes = sizes;
  array.strides = strides;
  return array;
}

TEST(Views, GetACopyOnlyWhenTheyNeedOne) {
  DEFINE(m.def(gather).dtypes<float>(); m.def(copy).dtypes<float>());
  const auto values = [](const char* name, const Array& x) {
    return call(op_named(name), {x})[0].values();
  };
  EXPECT_THAT(values("gather", layout({2, 2}, {1, 2})), ElementsAre(0, 2, 1, 3));
  EXPECT_THAT(values("gather", layout({2, 1, 2, 1}, {6, 50, 3, 1})), ElementsAre(0, 3, 6, 9));
  EXPECT_THAT(values("gather", layout({2, 2, 1}, {0, 0, 1})), ElementsAre(0, 0, 0, 0));
  EXPECT_ERROR("x needs a copy", values("gather", layout({2, 2, 2}, {2, 4, 1})));

  EXPECT_THAT(values("copy", layout({1, 2}, {50, 1})), ElementsAre(0, 1));
  EXPECT_THAT(values("copy", layout({}, {})), ElementsAre(0));
  EXPECT_THAT(values("copy", layout({0, 2}, {1, 5})), ElementsAre());
  EXPECT_ERROR("x needs a copy", values("copy", layout({2}, {2})));
  EXPECT_ERROR("x needs a copy", values("copy", layout({2}, {0})));
}

TEST(Views, ReadRandomLayoutsRightOrAskForACopy) {
  DEFINE(m.def(gather).dtypes<float>());
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  int folded = 0;
  for (int round = 0; round < 1000; ++round) {
    Numbers sizes;
    Numbers strides;
    std::vector<float> expected{0};
    for (int d = 0; d <= round % 4; ++d) {
      sizes.push_back(static_cast<int64_t>(random() % 3 + 1));
      strides.push_back(static_cast<int64_t>(random() % 7));
      for (const float base : std::exchange(expected, {})) {
        for (int64_t i = 0; i < sizes[d]; ++i)
          expected.push_back(base + static_cast<float>(i * strides[d]));
      }
    }
    std::vector<Array> results;
    const std::string error =
        error_of([&] { results = call(op_named("gather"), {layout(sizes, strides)}); });
    if (error == "x needs a copy" && sizes.size() > 2) continue;
    folded += sizes.size() > 2 ? 1 : 0;
    ASSERT_EQ(results.at(0).values(), expected) << "round " << round;
    ASSERT_EQ(results.at(1).values(), expected) << "round " << round;
  }
  EXPECT_GT(folded, 100);
}

/// Checks every value of a 16-bit format, and the rounding on both sides of every tie.
template <class Half>
void check_format(int fraction_bits) {
  constexpr int kSignBit = 0x8000;
  const auto step = static_cast<int>(std::ldexp(1, fraction_bits));
  const int bias = kSignBit / 2 / step - 1;
  const int infinity = (2 * bias + 1) * step;
  const auto exact = [&](int bits) {
    const int exponent = bits / step;
    const int fraction = bits % step + (exponent > 0 ? step : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  const auto decode = [](int bits) -> float {
    return std::bit_cast<Half>(static_cast<uint16_t>(bits));
  };
  for (const int sign : {0, kSignBit}) {
    const float factor = sign != 0 ? -1 : 1;
    const auto encode = [&](float size) { return Half(factor * size).bits - sign; };
    for (int bits = 0; bits < infinity; ++bits) {
      const auto value = static_cast<float>(exact(bits));
      const auto tie = static_cast<float>((exact(bits) + exact(bits + 1)) / 2);
      const bool right =
          std::bit_cast<uint32_t>(decode(sign + bits)) == std::bit_cast<uint32_t>(factor * value) &&
          encode(value) == bits && encode(std::nextafter(tie, 0.0F)) == bits &&
          encode(tie) == bits + bits % 2 && encode(std::nextafter(tie, INFINITY)) == bits + 1;
      ASSERT_TRUE(right) << "bits " << (sign + bits);
    }
    EXPECT_EQ(decode(sign + infinity), factor * INFINITY);
    EXPECT_EQ(encode(INFINITY), infinity);
    EXPECT_EQ(encode(std::numeric_limits<float>::max()), infinity);
    for (int bits = infinity + 1; bits < kSignBit; ++bits)
      ASSERT_TRUE(std::isnan(decode(sign + bits)));
  }
  // Only the lowest bit tells this NaN from infinity.
  EXPECT_TRUE(std::isnan(float{Half(std::bit_cast<float>(0x7F800001U))}));
}

TEST(Halves, Float16IsExactForEveryValue) { check_format<float16>(10); }
TEST(Halves, BFloat16IsExactForEveryValue) { check_format<bfloat16>(7); }

TEST(Halves, ComputeInFloat) {
  float16 value = 3;
  value += 1;
  value *= value;
  value -= 0.5F;
  value /= 2;
  EXPECT_EQ(value, 7.75F);
  EXPECT_EQ(float16(2048) + float16(1), 2049);
  EXPECT_EQ(bfloat16(float16(257)), 256);
}

template <class Half>
std::vector<float> limits() {
  using L = std::numeric_limits<Half>;
  EXPECT_TRUE(std::isnan(float{L::quiet_NaN()}));
  EXPECT_EQ(L::lowest(), -L::max());
  EXPECT_EQ(L::infinity(), INFINITY);
  return {L::max(),        L::min(),          L::denorm_min(),  L::epsilon(),
          L::digits,       L::digits10,       L::max_digits10,  L::min_exponent,
          L::max_exponent, L::min_exponent10, L::max_exponent10};
}

TEST(Halves, HaveNumericLimits) {
  EXPECT_EQ(limits<float16>(),
            (std::vector<float>{65504, 0x1p-14, 0x1p-24, 0x1p-10, 11, 3, 5, -13, 16, -4, 4}));
  EXPECT_EQ(limits<bfloat16>(), (std::vector<float>{0x1.FEp127, 0x1p-126, 0x1p-133, 0x1p-7, 8, 2, 4,
                                                    -125, 128, -37, 38}));
}

template <class T>
void check_atomic_add(int64_t count) {
  ThreadHost host;
  std::array<T, 3> sums{};
  CpuContext(host.abi, 0).parallel_for(count, [&](int64_t) { ow::atomic_add(sums[1], 1); }, 1);
  EXPECT_TRUE(sums[0] == 0 && sums[1] == static_cast<T>(count) && sums[2] == 0) << sizeof(T);
}

TEST(AtomicAdd, LosesNothingAndSparesItsNeighbours) {
  check_atomic_add<float>(200'000);
  check_atomic_add<double>(200'000);
  check_atomic_add<int64_t>(200'000);
  check_atomic_add<uint8_t>(200'001);
  check_atomic_add<int16_t>(30'000);
}

TEST(Ctx, VisitsEachIndexOnce) {
  ThreadHost host;
  const CpuContext ctx(host.abi, 0);
  for (const int64_t count : {-1, 0, 1, 7, 1000}) {
    Numbers visits(std::max<int64_t>(count, 0));
    ctx.parallel_for(count, [&](int64_t i) { ++visits.at(i); }, 1);
    ctx.parallel_for(
        count,
        [&](int64_t begin, int64_t end) {
          while (begin < end) ++visits.at(begin++);
        },
        3);
    EXPECT_EQ(visits, Numbers(visits.size(), 2));
  }
  EXPECT_EQ(host.loops, 4);
  EXPECT_EQ(ctx.thread_count(), ThreadHost::kThreads);
  EXPECT_EQ(ctx.stream(), nullptr);
}

TEST(Ctx, CoversMoreThan2To31Indices) {
  ThreadHost host;
  int64_t covered = 0;
  CpuContext(host.abi, 0).parallel_for(5ULL << 32U, [&](int64_t begin, int64_t end) {
    ow::atomic_add(covered, end - begin);
  });
  EXPECT_EQ(covered, int64_t{5ULL << 32U});
}

TEST(Ctx, UsesThreadsOnlyForLargeCalls) {
  ThreadHost host;
  CpuContext(host.abi, 65535).parallel_for(100, [](int64_t) {});
  EXPECT_EQ(host.loops, 0);
  CpuContext(host.abi, 65536).parallel_for(100, [](int64_t) {});
  EXPECT_EQ(host.last_grain, 50);
  CpuContext(host.abi, INT64_MAX).parallel_for(100, [](int64_t) {});
  EXPECT_EQ(host.last_grain, 1);
}

TEST(Ctx, RethrowsWhatAWorkerThrows) {
  ThreadHost host;
  const CpuContext ctx(host.abi, 0);
  EXPECT_THROW(
      ctx.parallel_for(100, [](int64_t) { throw std::out_of_range("all"); }, 1), std::out_of_range);
  EXPECT_ERROR("bad index",
               ctx.parallel_for(100, [=](int64_t i) { ctx.check(i != 99, "bad index"); }, 1));
  host.abi.parallel_for = [](void*, int64_t, int64_t, opwright_task, void*) { return 1; };
  EXPECT_ERROR("the host's thread pool failed", ctx.parallel_for(100, [](int64_t) {}, 1));
}

TEST(Ctx, LendsScratchMemory) {
  ThreadHost host;
  const CpuContext ctx(host.abi, 0);
  std::array<double*, 4> rows{};
  ctx.parallel_for(4, [&](int64_t i) { std::fill_n(rows[i] = ctx.scratch<double>(10), 10, i); }, 1);
  for (size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(rows[i][9], i);
  EXPECT_EQ(ctx.scratch<double>(0), nullptr);
  EXPECT_ERROR("no scratch memory for -1 elements", ctx.scratch<double>(-1));
  EXPECT_ERROR("no scratch memory for 1000000000 elements", ctx.scratch<double>(1'000'000'000));
  // Eight times this is 8 again, in 64 bits.
  EXPECT_ERROR("no scratch memory", ctx.scratch<double>((1ULL << 61U) + 1));
}

OPWRIGHT_KERNEL(thrower, (Out<float, "">, std::string message, int repeats)) {
  if (repeats == 0) throw 1;  // NOLINT(bugprone-std-exception-baseclass)
  for (const std::string piece = message; --repeats > 0;) message += piece;
  ctx.parallel_for(8, [&](int64_t) { throw std::runtime_error(message); }, 1);
}

TEST(Entry, LetsNoExceptionThrough) {
  DEFINE(m.def(thrower));
  const auto message = [](const char* text, const char* repeats) {
    return error_of([&] { call(op_named("thrower"), {text, repeats}); });
  };
  EXPECT_EQ(message("\"100%s\"", "1"), "100%s");
  EXPECT_THAT(message("\"\"", "0"), HasSubstr("not a std::exception"));
  EXPECT_EQ(message("\"x\"", "2000").size(), 1023U);
  EXPECT_EQ(message("\"ö\"", "2000").size(), 1022U);
}

OPWRIGHT_KERNEL(histogram, (In<T, "n"> x, In<int32_t, "n"> bin,
                            Out<ow::acc_t<T>, "bins", ow::zeroed> sums, int64_t bins)) {
  for (int64_t i = 0; i < x.numel(); ++i) sums[bin[i] % bins] += x[i];
}

TEST(DTypes, ChooseTheKernelAndTheResults) {
  DEFINE(m.def(histogram).dtypes<float16, uint8_t>());
  const ow::detail::Op& op = op_named("histogram");
  const Array bin = Array::of<int32_t>({2}, {1, 1});
  EXPECT_THAT(call(op, {Array::of<float16>({2}, {2048, 1}), bin, "2"})[0].values<float>(),
              ElementsAre(0, 2049));
  EXPECT_THAT(call(op, {Array::of<uint8_t>({2}, {200, 100}), bin, "2"})[0].values<int64_t>(),
              ElementsAre(0, 300));
  EXPECT_EQ(error_of([&] { call(op, {Array::of<double>({2}), bin, "2"}); }),
            "no CPU kernel for (x: float64, bin: int32); there are kernels for (float16, int32), "
            "(uint8, int32)");
  EXPECT_ERROR("no kernel for CUDA; there are kernels for CPU", select_kernel(op, {}, "CUDA"));
}

void fill(const CpuContext& /*ctx*/, Out<float, "n"> out, int64_t n, float value) {
  std::fill_n(out.data(), n, value);
}

TEST(Entry, APlainFunctionIsAKernelToo) {
  DEFINE(m.def<&fill>("fill", arg("n"), arg("value") = 1.5));
  EXPECT_EQ(schema("fill"), "(SymInt n, float value=1.5) -> Tensor");
  EXPECT_THAT(call(op_named("fill"), {"2"})[0].values(), ElementsAre(1.5, 1.5));
}

}  // namespace
