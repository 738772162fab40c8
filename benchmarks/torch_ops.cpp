// The op of torch_by_hand.cpp, as an ATen op.
#include <opwright/torch.hpp>

#include "scale.hpp"

namespace ow = opwright;

OPWRIGHT_LIBRARY(bench, m) {
  m.def<&scale>("aten", ow::arg("x"), ow::arg("alpha"))
      .fake(ow::like("x"))
      .backward("aten_backward");
  m.def<&scale>("aten_backward", ow::arg("grad_out"), ow::arg("alpha"))
      .returns("grad_x")
      .fake(ow::like("grad_out"));
  m.def<&scale>("as_is", ow::arg("x"), ow::arg("alpha")).as_is();
}
