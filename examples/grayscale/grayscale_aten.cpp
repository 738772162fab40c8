// Grayscale from ATen calls, with no kernel code. It runs on every device.
#include <opwright/torch.hpp>

OPWRIGHT_OP(grayscale_aten, (const at::Tensor& image) -> at::Tensor) {
  TORCH_CHECK(image.scalar_type() == at::kByte && image.dim() >= 3 && image.sym_size(-1) == 3,
              "image must be uint8 [..., h, w, 3], got ", image.scalar_type(), image.sym_sizes());
  const at::Tensor rgb = image.to(at::kFloat);
  const at::Tensor luma =
      (0.21 * rgb.select(-1, 0) + 0.71 * rgb.select(-1, 1)) + 0.07 * rgb.select(-1, 2);
  return luma.clamp_max(255).to(at::kByte);
}

// The op stays one node in a compiled graph, so no compiler fuses its roundings away.
OPWRIGHT_LIBRARY(examples, m) {
  m.def(grayscale_aten).any_device().doc("Like grayscale, built from ATen calls.");
}
