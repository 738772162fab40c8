// What the examples leave out of the library's CUDA side. nvcc compiles every core header here.
#include <cstdint>
#include <optional>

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

OPWRIGHT_LIBRARY(cuda_checks, m) {
  m.def(scatter_add)
      .dtypes<int8_t, uint8_t, int16_t, int32_t, int64_t, float16, bfloat16, float, double>();
  m.def(round_to_halves);
  m.def(number_elements);
}
