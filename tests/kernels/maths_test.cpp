// The float functions against the C library's doubles, in the vectors that a kernel would get.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

#include <opwright/kernel.hpp>

namespace {

namespace ow = opwright;
using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

constexpr float kInfinity = Limits::infinity();
constexpr double kHuge = std::numeric_limits<double>::infinity();
constexpr float kNaN = Limits::quiet_NaN();

Floats special_values() {
  Floats values;
  for (const float size : {0.0F, Limits::denorm_min(), Limits::min(), 0.5F, 1.0F, 2.0F, 2.5F, 3.0F,
                           88.72283F, 88.72284F, 103.97F, 128.0F, 149.0F, 150.0F, 0x1p23F + 1,
                           0x1p24F, Limits::max(), kInfinity, kNaN}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

template <auto Function>
void apply(const float* x, const float* y, float* out, int64_t count) {
  ow::detail::each_in_lanes(0, count, [&](int64_t i) { out[i] = Function(x[i], y[i]); });
}

/// In units in the last place. Infinities, NaN and the sign of zero must be right.
double error_of(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(got) ? 0 : kHuge;
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return kHuge;
  if (exact == 0 || std::isinf(rounded)) return got == rounded ? 0 : kHuge;
  return std::ldexp(std::abs(got - exact), 23 - std::max(std::ilogb(exact), -126));
}

template <auto Function>
testing::AssertionResult is_within(double bound, const Floats& x, const Floats& y, auto exact) {
  Floats got(x.size());
  ow::detail::Clones<&apply<Function>>::widest()(x.data(), y.data(), got.data(), std::ssize(x));
  for (size_t i = 0; i < x.size(); ++i) {
    const double error = error_of(got[i], exact(x[i], y[i]));
    if (error <= bound) continue;
    return testing::AssertionFailure() << "(" << x[i] << ", " << y[i] << ") gives " << got[i]
                                       << ", which is " << error << " ulp off";
  }
  return testing::AssertionSuccess();
}

/// Tries evenly spaced floats of every sign and exponent. With OPWRIGHT_FLOAT_STEP=1, all of them.
template <auto Function>
testing::AssertionResult is_always_within(double bound, auto exact) {
  const char* setting = std::getenv("OPWRIGHT_FLOAT_STEP");
  const uint64_t step = setting != nullptr ? std::strtoull(setting, nullptr, 10) : 1021;
  Floats x = special_values();
  for (uint64_t bits = 0; !x.empty();) {
    if (auto result = is_within<Function>(bound, x, x, exact); !result) return result;
    for (x.clear(); x.size() < 4096 && bits <= UINT32_MAX; bits += step) {
      x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    }
  }
  return testing::AssertionSuccess();
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEST_BOUND(name, bound, formula, exact)                                              \
  TEST(Maths, name) {                                                                        \
    constexpr auto kFunction = [](float x, float) -> float { return formula; };              \
    EXPECT_TRUE(is_always_within<kFunction>(bound, [](double x, double) { return exact; })); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// These are the bounds of docs/reference/maths.md.
TEST_BOUND(Exp, 2, ow::exp(x), std::exp(x))
TEST_BOUND(Exp2, 1.5, ow::exp2(x), std::exp2(x))
TEST_BOUND(Expm1, 2, ow::expm1(x), std::expm1(x))
TEST_BOUND(Log, 1, ow::log(x), std::log(x))
TEST_BOUND(Log1p, 1, ow::log1p(x), std::log1p(x))
TEST_BOUND(Sqrt, 0.5, ow::sqrt(x), std::sqrt(x))
TEST_BOUND(Rsqrt, 1.5, ow::rsqrt(x), 1 / std::sqrt(x))
TEST_BOUND(Tanh, 3, ow::tanh(x), std::tanh(x))
TEST_BOUND(Sigmoid, 3.5, ow::sigmoid(x), 1 / (1 + std::exp(-x)))
TEST_BOUND(Erf, 3.5, ow::erf(x), std::erf(x))
TEST_BOUND(Sin, 1, ow::sin(x), std::sin(x))
TEST_BOUND(Cos, 1, ow::cos(x), std::cos(x))
TEST_BOUND(Tan, 1, ow::tan(x), std::tan(x))
TEST_BOUND(Atan, 2, ow::atan(x), std::atan(x))
TEST_BOUND(Log2, 2, ow::log2(x), std::log2(x))
TEST_BOUND(Erfc, 5, ow::erfc(x), std::erfc(x))
TEST_BOUND(Floor, 0, ow::floor(x), std::floor(x))
TEST_BOUND(Ceil, 0, ow::ceil(x), std::ceil(x))
TEST_BOUND(Round, 0, ow::round(x), std::nearbyint(x))
TEST_BOUND(Trunc, 0, ow::trunc(x), std::trunc(x))
TEST_BOUND(Sign, 0, ow::sign(x), x > 0 ? 1 : (x < 0 ? -1 : x))
TEST_BOUND(Clamp, 0, ow::clamp(x, -1, 2.5F), std::clamp(x, -1.0, 2.5))
TEST_BOUND(Abs, 0, ow::abs(x), std::abs(x))
TEST_BOUND(Cube, 1.5, ow::pow(x, 3), x * x * x)

/// Each pair of special values, and random pairs whose power is mostly a finite float.
std::pair<Floats, Floats> pairs() {
  Floats x;
  Floats y;
  for (const float first : special_values()) {
    for (const float second : special_values()) {
      x.push_back(first);
      y.push_back(second);
    }
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::uniform_real_distribution<float> exponent(-155, 130);
  for (int i = 0; i < 1'000'000; ++i) {
    const float near_one = 1 + exponent(random) / static_cast<float>(1U << (8U + random() % 20));
    x.push_back(i % 2 == 0 ? near_one : std::bit_cast<float>(static_cast<uint32_t>(random())));
    const float power = exponent(random) / std::log2(std::abs(x.back()));
    y.push_back(x.back() < 0 ? std::round(power) : power);
  }
  return {x, y};
}

TEST(Maths, Pow) {
  const auto [x, y] = pairs();
  constexpr auto kPow = [](float a, float b) { return ow::pow(a, b); };
  EXPECT_TRUE(is_within<kPow>(2, x, y, [](double a, double b) { return std::pow(a, b); }));
}

TEST(Maths, Atan2) {
  const auto [x, y] = pairs();
  constexpr auto kAngle = [](float a, float b) { return ow::atan2(a, b); };
  EXPECT_TRUE(is_within<kAngle>(2.5, x, y, [](double a, double b) { return std::atan2(a, b); }));
  EXPECT_TRUE(is_within<kAngle>(2.5, y, x, [](double a, double b) { return std::atan2(a, b); }));
}

TEST(Maths, MaxAndMinKeepNaN) {
  const auto [x, y] = pairs();
  constexpr auto kMax = [](float a, float b) { return ow::max(a, b); };
  constexpr auto kMin = [](float a, float b) { return ow::min(a, b); };
  EXPECT_TRUE(is_within<kMax>(
      0, x, y, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }));
  EXPECT_TRUE(is_within<kMin>(
      0, x, y, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }));
}

TEST(Maths, TypesFollowThoseOfArithmetic) {
  static_assert(std::is_same_v<decltype(ow::exp(ow::bfloat16())), float>);
  static_assert(std::is_same_v<decltype(ow::pow(2.0F, 7)), float>);
  static_assert(std::is_same_v<decltype(ow::max(int64_t{1}, 2)), int64_t>);
  EXPECT_EQ(ow::sqrt(2), std::sqrt(2.0));
  EXPECT_EQ(ow::exp(0.1), std::exp(0.1));
  EXPECT_EQ(ow::sigmoid(-720.0), std::exp(-720.0));
  EXPECT_EQ(ow::where(false, kNaN, 3), 3);
  EXPECT_EQ(ow::abs(-3), 3);
}

/// The nearest number with so many digits, from that exponent up, with ties to even.
template <class Half>
double rounded(double x) {
  using HalfLimits = std::numeric_limits<Half>;
  if (x == 0 || !std::isfinite(x)) return x;
  const int last = std::max(std::ilogb(x) + 1, HalfLimits::min_exponent) - HalfLimits::digits;
  const double nearest = std::ldexp(std::nearbyint(std::ldexp(x, -last)), last);
  return std::abs(nearest) > HalfLimits::max() ? x * kHuge : nearest;
}

TEST_BOUND(Float16, 0, ow::float16(x), rounded<ow::float16>(x))
TEST_BOUND(Bfloat16, 0, ow::bfloat16(x), rounded<ow::bfloat16>(x))

}  // namespace
