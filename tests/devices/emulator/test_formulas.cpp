// Formulas and rows on an emulated GPU, against the CPU.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "host.hpp"

namespace emulator {
namespace {

using Shape = std::vector<int64_t>;

Array floats(const Shape& sizes) { return Array::random(OPWRIGHT_FLOAT32, sizes); }

struct Broadcast {
  Shape x, scale, shift, all;
};

TEST(CudaFormula, BroadcastsAndSumsAtAnyLength) {
  std::vector<Broadcast> cases{{{}, {}, {}, {}},
                               {{0, 8}, {8}, {}, {0, 8}},
                               {{40, 16}, {16}, {40, 1}, {40, 16}},
                               {{3, 1, 5}, {70, 1}, {}, {3, 70, 5}},
                               {{2, 600}, {2, 1}, {600}, {2, 600}}};
  for (const int64_t n : {0, 1, 3, 8, 9, 1027, 2051}) cases.push_back({{n}, {n}, {1}, {n}});
  for (const auto& [x, scale, shift, all] : cases) {
    for (const auto dtype : {OPWRIGHT_FLOAT32, OPWRIGHT_FLOAT64, OPWRIGHT_BFLOAT16}) {
      SCOPED_TRACE(testing::PrintToString(all));
      const auto draw = [&](const Shape& sizes) { return Array::random(dtype, sizes); };
      Arguments arguments{draw(x), draw(scale), draw(shift), 0.5};
      EXPECT_TRUE(matches_cpu("formula::affine", "CUDA", arguments));
      arguments.emplace_back(draw(all));
      EXPECT_TRUE(matches_cpu("formula::affine_derived_backward", "CUDA", arguments));
      arguments.insert(arguments.end(), {draw(scale), draw(shift)});
      EXPECT_TRUE(matches_cpu("formula::affine_derived_jvp", "CUDA", arguments));
    }
  }
}

TEST(CudaFormula, AThreadTakesSixteenBytes) {
  cuda = {};
  call("formula::multiply", "CUDA", {floats({8, 1024}), floats({1024})});
  EXPECT_EQ(cuda.launches, 1);
  EXPECT_EQ(gridDim.x * blockDim.x, 8 * 1024 / 4);
}

Array filled(opwright_dtype dtype, const Shape& sizes, double value) {
  Array array(dtype, sizes);
  return {dtype, sizes, std::vector<double>(array.values().size(), value)};
}

TEST(CudaFormula, TheTermsOfABroadcastGradientAreNotRounded) {
  // In bfloat16, 1.0625 squared rounds to 1.125, so the rounded terms would cancel.
  const Array x(OPWRIGHT_BFLOAT16, {2, 1}, {1.0625, -1.125});
  const Array gradient(OPWRIGHT_BFLOAT16, {2, 1}, {1.0625, 1});
  const Arrays gradients = call("formula::multiply_derived_backward", "CUDA",
                                {x, filled(OPWRIGHT_BFLOAT16, {1}, 1), gradient});
  EXPECT_THAT(gradients[1].values(), testing::ElementsAre(0x1p-8));
}

TEST(CudaSums, ASmallAndALargeTensorAgreeWithTheCpu) {
  for (const int64_t n : {256, 30'000}) {
    for (const auto dtype : {OPWRIGHT_FLOAT32, OPWRIGHT_BFLOAT16, OPWRIGHT_INT32}) {
      const Arguments arguments{Array::random(dtype, {301, 3}),
                                Array::random(OPWRIGHT_INT64, {301}), n};
      EXPECT_TRUE(matches_cpu("formula::scatter_sum", "CUDA", arguments));
    }
  }
  EXPECT_TRUE(matches_cpu("formula::scatter_sum", "CUDA",
                          {floats({0, 3}), Array(OPWRIGHT_INT64, {0}), int64_t{0}}));
  EXPECT_TRUE(matches_cpu("formula::count_into", "CUDA",
                          {floats({256}), Array::random(OPWRIGHT_INT32, {9, 70})}));
  EXPECT_TRUE(
      matches_cpu("formula::fold_all", "CUDA", {Arrays{floats({5}), floats({0}), floats({700})}}));
}

TEST(CudaSums, LoseNoTerms) {
  const Arguments ones{filled(OPWRIGHT_BFLOAT16, {1000, 1}, 1), filled(OPWRIGHT_INT64, {1000}, 0),
                       int64_t{1}};
  EXPECT_THAT(call("formula::scatter_sum", "CUDA", ones)[0].values(), testing::ElementsAre(1000));
  // One running float for each lane would be 2e-4 off.
  EXPECT_NEAR(call("formula::sum_of_tenths", "CUDA", {int64_t{2'097'152}})[0].values()[0], 209715.2,
              2);
  EXPECT_TRUE(
      matches_cpu("formula::cumulative_sums", "CUDA", {filled(OPWRIGHT_FLOAT32, {1500}, 0.1)}));
}

class CudaRows : public testing::TestWithParam<int64_t> {};

TEST_P(CudaRows, EachMethodAgreesWithTheCpu) {
  const Shape sizes{GetParam() < 200 ? 11 : 2, GetParam()};
  for (const auto dtype : {OPWRIGHT_FLOAT32, OPWRIGHT_BFLOAT16, OPWRIGHT_INT32}) {
    EXPECT_TRUE(matches_cpu("formula::extremes", "CUDA", {Array::random(dtype, sizes)}, 1e-4));
  }
  EXPECT_TRUE(matches_cpu("formula::argmax", "CUDA", {floats(sizes)}));
  EXPECT_TRUE(
      matches_cpu("formula::scans", "CUDA", {Array::random(OPWRIGHT_FLOAT64, sizes)}, 1e-11));
  EXPECT_TRUE(
      matches_cpu("formula::mirror", "CUDA", {floats(sizes), Array(OPWRIGHT_INT64, {sizes[0]})}));
  for (const int64_t length : {1, 100'000}) {
    EXPECT_TRUE(matches_cpu("formula::centre", "CUDA", {floats(sizes), length}));
  }
}

TEST_P(CudaRows, CrossEntropyAgreesWithTheCpu) {
  const int64_t n = GetParam();
  const Array x = floats({3, n});
  if (n == 0) return;
  const Array target(OPWRIGHT_INT64, {3}, {0, -100, static_cast<double>(n - 1)});
  EXPECT_TRUE(matches_cpu("examples::cross_entropy", "CUDA", {x, target, int64_t{-100}}));
  EXPECT_TRUE(matches_cpu("examples::cross_entropy_backward", "CUDA",
                          {floats({3}), x, target, floats({3, 2}), int64_t{-100}}));
}

INSTANTIATE_TEST_SUITE_P(Lengths, CudaRows, testing::Values(0, 1, 31, 32, 33, 109, 1031, 5000));

TEST(CudaRowWidth, DoesNotDependOnTheNumberOfRows) {
  for (const int64_t rows : {1, 5}) {
    EXPECT_TRUE(matches_cpu("formula::weigh_rows", "CUDA",
                            {floats({rows, 1024}), floats({1024}), std::vector<int64_t>(1024, 3)},
                            1e-4));
    EXPECT_EQ(blockDim.x, warp_size() == 64 ? 256 : 64);
  }
}

TEST(CudaRowWidth, ShortRowsShareAWarpAndALongOneGetsABlock) {
  const auto threads = [](const Shape& sizes) {
    call("examples::cross_entropy", "CUDA", {floats(sizes), filled(OPWRIGHT_INT64, {sizes[0]}, 0)});
    return gridDim.x * blockDim.x;
  };
  EXPECT_EQ(threads({64, 64}), 64 * 8);
  EXPECT_EQ(threads({2, 20'000}), 2 * 512);
}

}  // namespace
}  // namespace emulator
