// ATen ops in the namespace that RELEASE names, and one that every release defines anew.
#include <cstdint>
#include <string>

#include <opwright/torch.hpp>

#define EXPANDED_LIBRARY(space, m) OPWRIGHT_LIBRARY(space, m)

OPWRIGHT_OP(scale, (const at::Tensor& x, int8_t by = 3) -> at::Tensor) { return x * by; }

OPWRIGHT_OP(scale_backward, (const at::Tensor& grad_out, int8_t by) -> at::Tensor) {
  return grad_out * by;
}

OPWRIGHT_OP(scale_twice, (const at::Tensor& x) -> at::Tensor) { return scale(scale(x)); }

OPWRIGHT_OP(release, () -> std::string) { return C10_STRINGIZE(RELEASE); }

EXPANDED_LIBRARY(RELEASE, m) {
  m.def(scale_backward).returns("grad_x").any_device();
  m.def(scale).any_device().backward("scale_backward");
  m.def(scale_twice).composite();
}

OPWRIGHT_LIBRARY(shared, m) { m.def(release); }
