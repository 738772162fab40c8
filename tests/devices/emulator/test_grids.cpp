// Loops over several dimensions, whole reductions, a row's own memory and atomics on an emulated
// GPU.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include <opwright/kernel/cuda_grid.hpp>

#include "host.hpp"

namespace emulator {
namespace {

using Shape = std::vector<int64_t>;

Array floats(const Shape& sizes) { return Array::random(OPWRIGHT_FLOAT32, sizes); }

TEST(CudaGrid, VisitsEachIndexOnce) {
  for (const Shape& sizes : std::vector<Shape>{{1, 1, 1, 1},
                                               {2, 0, 3, 4},
                                               {2, 3, 9, 33},
                                               {70, 3, 2, 3},
                                               {1, 2, 300, 1},
                                               {3, 1, 1, 65}}) {
    EXPECT_TRUE(matches_cpu("grids::visit", "CUDA", {Array::random(OPWRIGHT_INT64, sizes)}));
  }
  for (const Shape& sizes : std::vector<Shape>{{0, 5}, {1, 1}, {17, 70}, {300, 2}}) {
    EXPECT_TRUE(matches_cpu("grids::transpose", "CUDA", {floats(sizes)}));
    EXPECT_TRUE(matches_cpu("grids::heat", "CUDA", {floats(sizes)}));
    const Array field = floats({3, sizes[0], sizes[1]});
    EXPECT_TRUE(matches_cpu("examples::wave_step", "CUDA", {field, field, floats(sizes)}));
    EXPECT_TRUE(matches_cpu("examples::wave_step_backward", "CUDA", {field, floats(sizes), field}));
  }
}

TEST(CudaGrid, ShortLastDimensionsLeaveFewThreadsIdle) {
  call("grids::visit", "CUDA", {Array::random(OPWRIGHT_INT64, {256, 1, 2, 2})});
  EXPECT_EQ(gridDim.x * blockDim.x, 256 * 2 * 2);
}

TEST(CudaGrid, AMultiplicationDividesExactly) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 20'000; ++trial) {
    const uint32_t size = std::max<uint32_t>(random() >> (1 + random() % 31), 1);
    const uint32_t multiple = INT32_MAX / size * size;
    for (const uint32_t whole : {0U, size - 1, size, multiple - 1, multiple, uint32_t{INT32_MAX}}) {
      uint32_t rest = whole;
      ASSERT_EQ(opwright::detail::Digit<uint32_t>(size).take_from(rest), whole % size);
      ASSERT_EQ(rest, whole / size);
    }
  }
}

TEST(CudaGrid, WideIndicesGiveTheSameTiles) {
  std::vector<int> seen(size_t{3} * 2 * 9 * 33);
  const auto count = [&](int64_t w, int64_t z, int64_t y, int64_t x) {
    ++seen.at(static_cast<size_t>(((w * 2 + z) * 9 + y) * 33 + x));
  };
  using opwright::detail::CudaTiling;
  opwright::detail::launch_cuda_tiles<4, uint64_t>(nullptr, CudaTiling({3, 2, 9, 33}), count);
  EXPECT_THAT(seen, testing::Each(1));
}

TEST(CudaReduction, AgreesWithTheCpuAtRaggedSizes) {
  for (const int64_t n : {0, 1, 63, 64, 65, 4097}) {
    EXPECT_TRUE(matches_cpu("grids::squared_norm", "CUDA", {floats({n})}));
    for (const int64_t c : {0, 1, 3, 33}) {
      EXPECT_TRUE(matches_cpu("grids::column_sums", "CUDA", {floats({n, c})}, 1e-4));
      EXPECT_TRUE(matches_cpu("grids::column_spans", "CUDA", {floats({n, c})}));
    }
  }
}

TEST(CudaRowMemory, EachRowHasItsOwn) {
  cuda.shared_bytes = 32768;
  for (const int64_t n : {0, 1, 33, 682}) {
    for (const int64_t length : {1, 100'000}) {
      EXPECT_TRUE(matches_cpu("grids::reverse", "CUDA", {floats({11, n}), length}));
    }
  }
  EXPECT_THAT(error_of("grids::reverse", "CUDA", {floats({1, 683})}),
              testing::HasSubstr("4096 bytes"));
  cuda = {};
}

TEST(CudaRowStructs, AgreeWithTheCpu) {
  for (const int64_t n : {1, 31, 33, 1031}) {
    EXPECT_TRUE(matches_cpu("grids::arg_extremes", "CUDA", {floats({3, n})}));
    EXPECT_TRUE(
        matches_cpu("grids::arg_extremes", "CUDA", {Array::random(OPWRIGHT_INT32, {3, n})}));
    EXPECT_TRUE(matches_cpu("grids::moments", "CUDA", {floats({3, n, 3}), floats({n})}, 1e-4));
  }
}

TEST(CudaAtomics, GiveOldValuesAndKeepExtremes) {
  for (const auto dtype :
       {OPWRIGHT_FLOAT32, OPWRIGHT_FLOAT64, OPWRIGHT_BFLOAT16, OPWRIGHT_INT32, OPWRIGHT_INT64}) {
    const Array bounds(dtype, {3, 2}, {0, 0, 0, 0, -9, 9});
    const Arrays given = call("grids::widen", "CUDA", {bounds, Array(dtype, {3}, {-4, 5, 1})});
    EXPECT_THAT(given[0].values(), testing::ElementsAre(0, 0, 9));
    EXPECT_THAT(given[1].values(), testing::ElementsAre(-4, 0, 0, 5, -9, 9));
    const Arguments many{bounds, Array::random(dtype, {700})};
    EXPECT_EQ(call("grids::widen", "CUDA", many)[1].values(),
              call("grids::widen", "CPU", many)[1].values());
  }
  const Arguments x{floats({700})};
  std::vector<double> on_gpu = call("grids::compact", "CUDA", x)[0].values();
  std::vector<double> on_cpu = call("grids::compact", "CPU", x)[0].values();
  std::erase_if(on_gpu, [](double value) { return !(value > 0); });
  std::erase_if(on_cpu, [](double value) { return !(value > 0); });
  EXPECT_THAT(on_gpu, testing::Not(testing::IsEmpty()));
  EXPECT_TRUE(std::ranges::is_permutation(on_gpu, on_cpu));
}

}  // namespace
}  // namespace emulator
