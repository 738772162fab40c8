// Lists, random numbers and the other kinds of parameter on an emulated GPU, against the CPU.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "host.hpp"

namespace emulator {
namespace {

Array floats(const std::vector<int64_t>& sizes) { return Array::random(OPWRIGHT_FLOAT32, sizes); }

Arrays ragged() {
  return {floats({0}), floats({3, 5}), floats({}), floats({0, 2}), floats({4097}), floats({0})};
}

TEST(CudaList, AWholeListIsOneLaunch) {
  constexpr int kTables = 3;  // Each list and the starts of its pieces arrive by a launch too.
  EXPECT_TRUE(matches_cpu("signatures::descend", "CUDA", {ragged(), ragged(), 0.5}));
  cuda = {};
  call("signatures::descend", "CUDA", {ragged(), ragged(), 0.5});
  EXPECT_EQ(cuda.launches, kTables + 1);
  EXPECT_TRUE(matches_cpu("signatures::descend", "CUDA", {Arrays(), Arrays(), 0.5}));
}

TEST(CudaList, HasReductionsAndResults) {
  EXPECT_TRUE(matches_cpu("signatures::squared_norms", "CUDA", {ragged()}));
  EXPECT_TRUE(matches_cpu("signatures::squared_norms_backward", "CUDA", {floats({6}), ragged()}));
}

TEST(CudaRandom, DrawsTheNumbersOfTheCpu) {
  const Array seed(OPWRIGHT_INT32, {2}, {-7, 12345});
  EXPECT_TRUE(matches_cpu("signatures::noise", "CUDA", {int64_t{700}, seed}));
}

TEST(CudaSignatures, AgreeWithTheCpu) {
  EXPECT_TRUE(matches_cpu("signatures::quantize", "CUDA", {floats({3, 70})}));
  EXPECT_TRUE(matches_cpu("signatures::masked", "CUDA", {floats({2, 3, 5}), floats({3, 1})}));
  EXPECT_TRUE(matches_cpu("examples::rotary", "CUDA",
                          {floats({2, 3, 2, 10}), floats({3, 5}), floats({3, 5})}));
  const Array squares(OPWRIGHT_FLOAT32, {2}, {0.5, 0});
  EXPECT_TRUE(matches_cpu("examples::adamw", "CUDA",
                          {Arrays{floats({2})}, Arrays{floats({2})}, Arrays{floats({2})},
                           Arrays{squares}, int64_t{3}}));
}

TEST(CudaFormula, SkipsAGradientThatNobodyNeeds) {
  Arguments arguments{floats({40, 16}), floats({16}), floats({40, 16}), true, false};
  EXPECT_TRUE(matches_cpu("formula::multiply_derived_backward", "CUDA", arguments));
  cuda = {};
  EXPECT_EQ(call("formula::multiply_derived_backward", "CUDA", arguments).size(), 1);
  EXPECT_EQ(cuda.launches, 1);
}

}  // namespace
}  // namespace emulator
