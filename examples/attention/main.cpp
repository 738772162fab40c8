// Calls fused attention from a plain libtorch program.
//
// It holds only the plain kernel in attention.cpp, which is written to be read. main.py runs the
// one in tuned/, which is many times faster.
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <iostream>

#include <opwright/torch.hpp>

#include "attention.cpp"  // NOLINT(bugprone-suspicious-include): the op joins this program.

int main() {  // NOLINT(bugprone-exception-escape)
  const at::Tensor q = at::randn({2, 4, 100, 64});
  const at::Tensor k = at::randn({2, 4, 333, 64});
  const at::Tensor v = at::randn({2, 4, 333, 64});
  const at::Tensor expected = at::scaled_dot_product_attention(q, k, v, {}, 0, /*is_causal=*/true);
  const auto error = (attention(q, k, v, /*causal=*/true) - expected).abs().max().item<float>();
  std::cout << "attention, plain kernel: 100 queries over 333 keys differ from PyTorch's by "
            << error << "\n";
  return error < 1e-4F ? 0 : 1;
}
