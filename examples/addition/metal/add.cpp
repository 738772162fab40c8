// Addition on Apple GPUs. Buffers come in the order of the C++ signature, and there is one thread
// per element of the first output.
#include <opwright/kernel.hpp>

namespace {

constexpr const char* kAdd = R"metal(
kernel void add(device const T* x [[buffer(0)]], device const T* y [[buffer(1)]],
                device T* out [[buffer(2)]], uint i [[thread_position_in_grid]]) {
  out[i] = T(Acc(x[i]) + Acc(y[i]));
}

kernel void add_backward(device const T* grad_out [[buffer(0)]], device T* grad_x [[buffer(1)]],
                         device T* grad_y [[buffer(2)]], uint i [[thread_position_in_grid]]) {
  grad_x[i] = grad_out[i];
  grad_y[i] = grad_out[i];
}
)metal";

// `value` arrives as a float, which cannot hold every integer.
constexpr const char* kAddConstant = R"metal(
static_assert(Acc(1) / 2 != 0, "on MPS, add_constant takes only floating-point tensors");

kernel void add_constant(device const T* x [[buffer(0)]], device T* out [[buffer(1)]],
                         constant float& value [[buffer(2)]], uint i [[thread_position_in_grid]]) {
  out[i] = T(float(x[i]) + value);
}

kernel void add_constant_backward(device const T* grad_out [[buffer(0)]],
                                  device T* grad_x [[buffer(1)]],
                                  uint i [[thread_position_in_grid]]) {
  grad_x[i] = grad_out[i];
}
)metal";

}  // namespace

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("add").mps(kAdd, "add");
  m.impl("add_backward").mps(kAdd, "add_backward");
  m.impl("add_constant").mps(kAddConstant, "add_constant");
  m.impl("add_constant_backward").mps(kAddConstant, "add_constant_backward");
}
