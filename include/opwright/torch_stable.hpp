// Schema inference for extensions on PyTorch's stable ABI, whose one binary serves every version
// from 2.10. It is instead of <opwright/torch.hpp>.
//
//     OPWRIGHT_OP(scale, (const Tensor& x, double by = 2.0) -> Tensor) { ... }
//     STABLE_TORCH_LIBRARY(demo, m) { opwright::def(m, "demo::scale", scale); }
#pragma once

#include <opwright/hosts/torch_extension/statement.hpp>  // IWYU pragma: export
