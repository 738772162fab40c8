// Calls both matrix products from a plain libtorch program.
//
// It holds only the plain kernel in matmul.cpp, which is written to be read. main.py runs the one
// in tuned/, which is many times faster.
#include <ATen/ops/randn.h>

#include <iostream>

#include <opwright/torch.hpp>

// NOLINTBEGIN(bugprone-suspicious-include): the ops become part of this program.
#include "matmul.cpp"
#include "matmul_aten.cpp"
// NOLINTEND(bugprone-suspicious-include)

int main() {  // NOLINT(bugprone-exception-escape)
  const at::Tensor a = at::randn({128, 256});
  const at::Tensor b = at::randn({512, 256}).t();
  const auto error = (matmul(a, b) - matmul_aten(a, b)).abs().max().item<float>();
  std::cout << "matmul, plain kernel: [128, 256] x [256, 512] differs from PyTorch's by " << error
            << "\n";
  return error < 1e-3F ? 0 : 1;
}
