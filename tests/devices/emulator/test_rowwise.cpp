// Formulas with reductions on an emulated GPU, against the CPU.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include "host.hpp"

namespace emulator {
namespace {

using Shape = std::vector<int64_t>;

Array floats(const Shape& sizes) { return Array::random(OPWRIGHT_FLOAT32, sizes); }

/// Compares an op, its backward and its jvp.
void expect_steps_agree(const std::string& op, const Arguments& arguments, double tolerance) {
  SCOPED_TRACE(op);
  EXPECT_TRUE(matches_cpu(op, "CUDA", arguments, tolerance));
  Arguments backward = arguments;
  for (const Array& result : call(op, "CPU", arguments)) {
    backward.emplace_back(Array::random(result.dtype, result.sizes));
  }
  EXPECT_TRUE(matches_cpu(op + "_derived_backward", "CUDA", backward, tolerance));
  Arguments jvp = arguments;
  for (const Array& gradient : call(op + "_derived_backward", "CPU", backward)) {
    jvp.emplace_back(Array::random(gradient.dtype, gradient.sizes));
  }
  EXPECT_TRUE(matches_cpu(op + "_derived_jvp", "CUDA", jvp, tolerance));
}

class CudaRowwise : public testing::TestWithParam<int64_t> {};

TEST_P(CudaRowwise, AgreesWithTheCpu) {
  const int64_t n = GetParam();
  const int64_t rows = n < 200 ? 5 : 2;
  const Array x = floats({rows, n});
  const Array half = Array::random(OPWRIGHT_BFLOAT16, {rows, n});
  expect_steps_agree("examples::softmax", {x}, 1e-4);
  expect_steps_agree("formula::add_norm", {half, half, floats({n})}, 2e-2);
  if (n > 1000) return;
  expect_steps_agree("examples::layer_norm", {x, floats({n}), floats({n}), 0.1}, 1e-4);
  expect_steps_agree("formula::span", {floats({n}), floats({rows, 1}), floats({2, 1, n})}, 1e-4);
  expect_steps_agree("formula::refine", {x, int64_t{5}}, 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Lengths, CudaRowwise, testing::Values(0, 1, 8, 37, 128, 520, 8200));

TEST(CudaRowwiseWarp, RowsThatShareItMayTakeDifferentBranches) {
  std::vector<double> mask(size_t{6} * 32, 0);
  mask[40] = mask[41] = mask[130] = 1;
  expect_steps_agree("formula::masked_mean", {Array(OPWRIGHT_BOOL, {6, 32}, mask), floats({6, 32})},
                     1e-5);
  call("examples::softmax", "CUDA", {floats({128, 64})});
  EXPECT_EQ(gridDim.x * blockDim.x, 128 * 4);
}

TEST(FullGpu, AThreadKeepsAPartialSumOverItsTurns) {
  // The GPU is full with 2^17 threads, and here each takes a row of 4.
  const Array x = floats({132'000, 4});
  const auto expect_second_agrees = [](const std::string& op, const Arguments& arguments) {
    EXPECT_THAT(
        call(op, "CUDA", arguments)[1].values(),
        testing::Pointwise(testing::DoubleNear(0.05), call(op, "CPU", arguments)[1].values()));
  };
  expect_second_agrees("examples::rms_norm_derived_backward", {x, floats({4}), 0.1, x});
  expect_second_agrees("formula::multiply_derived_backward", {x, floats({}), x});
}

TEST(CudaRowwiseSums, ARowHasTheSameBitsInAnyBatch) {
  const Array x = floats({40, 1000});
  std::vector<double> first = x.values();
  first.resize(1000);
  EXPECT_EQ(
      call("formula::logsumexp", "CUDA", {x})[0].values()[0],
      call("formula::logsumexp", "CUDA", {Array(OPWRIGHT_FLOAT32, {1000}, first)})[0].values()[0]);
}

TEST(CudaLongRow, HasABlockForEachPieceAndALaunchForEachPass) {
  const Array x = floats({66'000});
  EXPECT_TRUE(matches_cpu("formula::logsumexp", "CUDA", {x}, 1e-5));
  cuda = {};
  call("formula::logsumexp", "CUDA", {x});
  EXPECT_EQ(cuda.launches, 3);
  EXPECT_EQ(gridDim.x, 2);
  EXPECT_TRUE(matches_cpu("examples::rms_norm_derived_backward", "CUDA", {x, x, 0.1, x}, 1e-4));
  // Without an element that counts, it has fewer passes than launches.
  EXPECT_TRUE(matches_cpu("formula::masked_mean", "CUDA", {Array(OPWRIGHT_BOOL, {1}, {0}), x}));
}

TEST(CudaFormula, TakesFixedDTypesAndGivesSeveralResults) {
  for (const int64_t n : {7, 64}) {
    const Arguments arguments{Array(OPWRIGHT_INT8, {3, 1}, {-2, 0, 5}),
                              Array::random(OPWRIGHT_BFLOAT16, {3, n}), floats({n})};
    expect_steps_agree("formula::polar", arguments, 2e-2);
  }
}

TEST(CudaRowwiseMisuse, IsRaisedBeforeTheLaunch) {
  cuda = {};
  EXPECT_THAT(error_of("formula::refine", "CUDA", {floats({8}), int64_t{9}}),
              testing::HasSubstr("at most 8 reductions"));
  EXPECT_EQ(cuda.launches, 0);
}

}  // namespace
}  // namespace emulator
