// Runs the Metal shader of a portable op, where PyTorch has Metal.
#pragma once

#include <opwright/base/error.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/op.hpp>
#ifdef __APPLE__
#include <opwright/hosts/torch/metal_launch.hpp>
#endif

namespace at {
class Tensor;
}  // namespace at

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

OPWRIGHT_COLD inline void refuse_float64(const Kernel& kernel, const Sequence<Param>& params,
                                         const Frame& frame) {
  for (const Param& param : params) {
    if (kernel.dtype(param) == OPWRIGHT_FLOAT64 && frame.value(param).present != 0) {
      fail({param.name, " is float64, which MPS does not have. Use float32, or the CPU"});
    }
  }
}

/// Queues `op.metal` for a call whose contiguous `tensors`, indexed by slot, are in `frame`.
/// `kernel` is any device's variant with the dtypes of the call.
inline void run_metal(const Op& op, const Kernel& kernel, const Frame& frame,
                      [[maybe_unused]] const at::Tensor* tensors) {
  refuse_float64(kernel, op.arguments, frame);
  refuse_float64(kernel, op.results, frame);
#ifdef __APPLE__
  metal_pipeline(op, kernel.element_type()).launch(frame, tensors);
#else
  fail({"its MPS kernel is a Metal shader, and this PyTorch has no Metal"});
#endif
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
