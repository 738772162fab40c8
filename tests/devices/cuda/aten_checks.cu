// nvcc also compiles the ATen front end, as it does in an existing extension.
#include <opwright/torch.hpp>

OPWRIGHT_OP(scaled, (const at::Tensor& x, double factor = 2.0) -> at::Tensor) { return x.mul(factor); }

OPWRIGHT_LIBRARY(cuda_checks, m) { m.def(scaled).any_device(); }
