// What the examples leave out of the library's CUDA side. nvcc compiles every core header here.
#ifdef __CUDACC__
#include <cuda.h>
#endif

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <opwright/call/gpu_driver.hpp>
#include <opwright/opwright.hpp>

using opwright::In, opwright::InOut, opwright::Out, opwright::bfloat16, opwright::float16;

OPWRIGHT_KERNEL(scatter_add, (InOut<T, "bins", opwright::summed> totals, In<int64_t, "n"> index,
                              In<T, "n", opwright::strided> values)) {
  ctx.parallel_for(index.numel(), [=] OPWRIGHT_HD(int64_t i) {
    ctx.check(index[i] >= 0 && index[i] < totals.numel(), "an index is out of range");
    totals[index[i]] += values[i];
  });
}

OPWRIGHT_KERNEL(round_to_halves, (In<float, "..."> x, Out<float16, "..."> as_float16,
                                  Out<bfloat16, "..."> as_bfloat16)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      as_float16[i] = x[i];
      as_bfloat16[i] = x[i];
    }
  });
}

OPWRIGHT_KERNEL(number_elements, (InOut<uint8_t, "n"> x)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { x[i] = static_cast<uint8_t>(i % 251); });
}

OPWRIGHT_CPU_KERNEL(bump, (In<float, "n"> x, Out<float, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + 1;
}

#ifdef __CUDACC__
using opwright::detail::CudaRowCopy;
static_assert(sizeof(CudaRowCopy) == sizeof(CUDA_MEMCPY2D) &&
              CudaRowCopy::Side{}.memory_type == CU_MEMORYTYPE_DEVICE &&
              offsetof(CudaRowCopy, from.memory_type) == offsetof(CUDA_MEMCPY2D, srcMemoryType) &&
              offsetof(CudaRowCopy, from.device) == offsetof(CUDA_MEMCPY2D, srcDevice) &&
              offsetof(CudaRowCopy, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch) &&
              offsetof(CudaRowCopy, bytes) == offsetof(CUDA_MEMCPY2D, WidthInBytes));

__global__ void triple_each(const float* x, float* out, bool reads_pairs) {
  const unsigned i = blockIdx.x;
  if (!reads_pairs) {
    out[i] = 3 * x[i];
  } else if (i % 2 == 0) {
    const float2 pair = reinterpret_cast<const float2*>(x)[i / 2];
    reinterpret_cast<float2*>(out)[i / 2] = {3 * pair.x, 3 * pair.y};
  }
}

// It has no CPU kernel, and the mistake that is named.
OPWRIGHT_CUDA_KERNEL(triple, (In<float, "n"> x, Out<float, "n"> out, std::string mistake)) {
  if (x.numel() == 0) return;
  const int64_t blocks = x.numel() + (mistake == "more") - (mistake == "fewer");
  triple_each<<<blocks, 1, 0, mistake == "stream" ? nullptr : ctx.stream()>>>(x.data(), out.data(),
                                                                              mistake == "pairs");
}

OPWRIGHT_LIBRARY(cuda_checks, m) { m.def(triple); }
#endif

OPWRIGHT_LIBRARY(cuda_checks, m) {
  m.def(bump).cpu_fallback();
  m.def(scatter_add)
      .dtypes<int8_t, uint8_t, int16_t, int32_t, int64_t, float16, bfloat16, float, double>();
  m.def(round_to_halves);
  m.def(number_elements);
}
