// Calls the addition ops from a plain libtorch program.
//
// It holds only the plain kernel in add.cu, which is written to be read. main.py runs the one in
// tuned/, which is faster.
#include <ATen/core/Formatting.h>
#include <ATen/ops/arange.h>

#include <iostream>

#include <opwright/torch.hpp>

#include "add.cu"  // NOLINT(bugprone-suspicious-include): the ops become part of this program.

int main() {  // NOLINT(bugprone-exception-escape)
  const at::Tensor x = at::arange(4, at::kFloat).view({1, 4});
  std::cout << "plain kernels: " << opwright::find_op("examples::add_constant")->schema << "\n"
            << add_constant(x) << "\n"
            << add(x, x) << "\n";
  return add_constant(x).equal(x + 10) && add(x, x).equal(x + x) ? 0 : 1;
}
