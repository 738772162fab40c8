// Addition: the smallest complete ops. One source serves the CPU and, built by nvcc, CUDA.
#include <cstdint>
#include <limits>
#include <type_traits>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out, opwright::acc_t, opwright::bfloat16, opwright::float16;

OPWRIGHT_KERNEL(add, (In<T, "..."> x, In<T, "..."> y, Out<T, "..."> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = x[i] + y[i]; });
}

OPWRIGHT_KERNEL(add_backward, (In<T, "..."> grad_out, Out<T, "..."> grad_x, Out<T, "..."> grad_y)) {
  ctx.parallel_for(grad_out.numel(), [=] OPWRIGHT_HD(int64_t i) {
    grad_x[i] = grad_out[i];
    grad_y[i] = grad_out[i];
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(add)
      .dtypes<float, double, float16, bfloat16, int32_t, int64_t>()
      .backward(add_backward)
      .autocast(opwright::Autocast::promote)
      .doc("Adds two tensors of one shape.");
}

// A second op, which takes a number and checks it.

namespace {

/// Whether adding `value` to a tensor of `T` loses nothing but rounding.
template <class T>
bool fits(double value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr auto kLowest = static_cast<double>(std::numeric_limits<T>::min());
    return value >= kLowest && value < -kLowest && value == static_cast<double>(T(value));
  }
  return true;
}

}  // namespace

OPWRIGHT_KERNEL(add_constant, (In<T, "..."> x, Out<T, "..."> out, double value = 10)) {
  ctx.check(fits<T>(value), "an integer tensor needs a whole value in the range of its dtype");
  const auto constant = static_cast<acc_t<T>>(value);
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = T(x[i] + constant); });
}

OPWRIGHT_KERNEL(add_constant_backward, (In<T, "..."> grad_out, Out<T, "..."> grad_x)) {
  ctx.parallel_for(grad_out.numel(), [=] OPWRIGHT_HD(int64_t i) { grad_x[i] = grad_out[i]; });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(add_constant)
      .dtypes<float, double, float16, bfloat16, int32_t, int64_t>()
      .backward(add_constant_backward)
      .doc("Adds a number to every element.");
}
