// The peer: an op with Meta and Autograd kernels, as PyTorch's tutorial writes it.
#include <torch/autograd.h>
#include <torch/library.h>

#include "scale.hpp"

namespace {

at::Tensor dispatch(const at::Tensor& x, double alpha) {
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("by_hand::scale", "").typed<decltype(scale)>();
  return op.call(x, alpha);
}

struct Scale : torch::autograd::Function<Scale> {
  static at::Tensor forward(torch::autograd::AutogradContext* ctx, const at::Tensor& x,
                            double alpha) {
    const at::AutoDispatchBelowADInplaceOrView below;
    ctx->saved_data["alpha"] = alpha;
    return dispatch(x, alpha);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* ctx,
                                                 const torch::autograd::variable_list& grads) {
    return {dispatch(grads[0], ctx->saved_data["alpha"].toDouble()), at::Tensor()};
  }
};

}  // namespace

TORCH_LIBRARY(by_hand, m) {
  m.def("scale(Tensor x, float alpha) -> Tensor");
  m.impl("scale", at::kCPU, scale);
  m.impl("scale", at::kMeta, [](const at::Tensor& x, double) { return at::empty_like(x); });
  m.impl("scale", at::kAutograd, [](const at::Tensor& x, double a) { return Scale::apply(x, a); });

  // Without an Autograd kernel, a call is cheaper.
  m.def("scale_cpu_only(Tensor x, float alpha) -> Tensor");
  m.impl("scale_cpu_only", at::kCPU, scale);
}
