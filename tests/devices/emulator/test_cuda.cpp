// The library's CUDA loop and atomics, and the mistakes that the emulator must catch.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <cstdint>

#include <opwright/opwright.hpp>

#include "host.hpp"

using opwright::In, opwright::InOut, opwright::Out;

namespace {

enum Mistake : uint8_t {
  kNone,
  kNoBarrierBeforeReading,
  kNoBarrierBeforeWriting,
  kSkippedBarrier,
  kGlobalOverrun,
  kSharedOverrun,
  kTooManyThreads,
};

constexpr unsigned kThreads = 64;

__global__ void reverse_rows_block(const float* x, float* out, int64_t rows, int64_t mistake) {
  __shared__ float row[kThreads];  // NOLINT(modernize-avoid-c-arrays)
  const unsigned i = threadIdx.x;
  if (mistake == kSkippedBarrier && i == 5) return;
  for (int64_t r = 0; r < rows; ++r, x += kThreads, out += kThreads) {
    row[mistake == kSharedOverrun ? i + 1 : i] = x[i];
    if (mistake != kNoBarrierBeforeReading) __syncthreads();
    out[mistake == kGlobalOverrun ? i + 1 : i] = row[kThreads - 1 - i];
    if (mistake != kNoBarrierBeforeWriting) __syncthreads();
  }
}

}  // namespace

OPWRIGHT_CPU_KERNEL(reverse_rows, (In<float, "n 64"> x, Out<float, "n 64"> out,
                                   [[maybe_unused]] int64_t mistake)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x(i / 64, 63 - i % 64);
}

OPWRIGHT_CUDA_KERNEL(reverse_rows_cuda,
                     (In<float, "n 64"> x, Out<float, "n 64"> out, int64_t mistake)) {
  const cudaLaunchConfig_t config{dim3(1), dim3(mistake == kTooManyThreads ? 2048 : kThreads),
                                  ctx.stream()};
  cudaLaunchKernelEx(&config, reverse_rows_block, x.data(), out.data(), x.size(0), mistake);
}

OPWRIGHT_CUDA_KERNEL(count_hits, (InOut<T, "n"> bins, int64_t hits)) {
  ctx.parallel_for(hits, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) opwright::atomic_add(bins[i % 3], T(-1));
  });
}

OPWRIGHT_LIBRARY(planted, m) {
  m.def(reverse_rows).cuda(reverse_rows_cuda);
  m.def(count_hits).dtypes<int8_t, int16_t, int32_t, int64_t, float>();
}

namespace emulator {
namespace {

using testing::ElementsAre, testing::HasSubstr;

Arguments rows_with(Mistake mistake) {
  return {Array::random(OPWRIGHT_FLOAT32, {3, 64}), int64_t{mistake}};
}

TEST(CudaEmulator, CatchesAMissingBarrier) {
  EXPECT_TRUE(matches_cpu("planted::reverse_rows", "CUDA", rows_with(kNone)));
  EXPECT_FALSE(matches_cpu("planted::reverse_rows", "CUDA", rows_with(kNoBarrierBeforeReading)));
  EXPECT_FALSE(matches_cpu("planted::reverse_rows", "CUDA", rows_with(kNoBarrierBeforeWriting)));
}

TEST(CudaEmulator, CatchesABarrierThatOneThreadSkips) {
  EXPECT_THAT(error_of("planted::reverse_rows", "CUDA", rows_with(kSkippedBarrier)),
              HasSubstr("a barrier that others never reach"));
}

TEST(CudaEmulatorDeathTest, CatchesAnOverrun) {
  EXPECT_DEATH(call("planted::reverse_rows", "CUDA", rows_with(kGlobalOverrun)),
               "heap-buffer-overflow");
  EXPECT_DEATH(call("planted::reverse_rows", "CUDA", rows_with(kSharedOverrun)),
               "global-buffer-overflow");
}

TEST(CudaLaunch, AFailureOfAHandWrittenLaunchIsReportedOnce) {
  EXPECT_EQ(error_of("planted::reverse_rows", "CUDA", rows_with(kTooManyThreads)),
            "CUDA launch failed: invalid configuration argument");
  EXPECT_EQ(error_of("planted::reverse_rows", "CUDA", rows_with(kNone)), "no error");
}

TEST(CudaLaunch, UsesTheHostsStreamAndSkipsEmptyWork) {
  cuda = {};
  call("examples::add_constant", "CUDA", {Array(OPWRIGHT_FLOAT32, {0}), 1.0});
  EXPECT_EQ(cuda.launches, 0);
  call("examples::add_constant", "CUDA", {Array(OPWRIGHT_FLOAT32, {}), 1.0});
  EXPECT_EQ(cuda.launches, 1);
  EXPECT_EQ(cuda.last_stream, current_stream());

  cuda = {};
  call("examples::matmul", "CUDA",
       {Array(OPWRIGHT_FLOAT32, {1, 1}), Array(OPWRIGHT_FLOAT32, {1, 1})});
  EXPECT_EQ(cuda.last_stream, current_stream());
}

TEST(CudaLaunch, ALongLoopCoversEachIndexWithFewerThreads) {
  constexpr int64_t kCount = (1U << 20U) + 2;
  const Arrays bins = call("planted::count_hits", "CUDA", {Array(OPWRIGHT_INT64, {3}), kCount});
  EXPECT_THAT(bins[0].values(), testing::Each(-1 - kCount / 3));
  EXPECT_LT(int64_t{gridDim.x} * blockDim.x, kCount / 2);
}

TEST(CudaAtomics, LoseNoUpdateAndSpareTheNeighbours) {
  for (const opwright_dtype dtype :
       {OPWRIGHT_INT8, OPWRIGHT_INT16, OPWRIGHT_INT32, OPWRIGHT_INT64, OPWRIGHT_FLOAT32}) {
    const Array bins(dtype, {4}, {0, 10, 100, 7});
    EXPECT_THAT(call("planted::count_hits", "CUDA", {bins, int64_t{100}})[0].values(),
                ElementsAre(-34, -23, 67, 7))
        << dtype;
  }
}

}  // namespace
}  // namespace emulator
