// Checks what can go wrong on a GPU alone.
#pragma once

#include <c10/core/StreamGuard.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/api/device_info.hpp>
#include <opwright/testing/value_checks.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Throws Skip unless the op can run these arguments on such a device here.
inline c10::Device usable_device(const Subject& subject, const Stack& arguments,
                                 c10::DeviceType type) {
  const Op& op = subject.op;
  const c10::DispatchKey key = c10::computeDispatchKey({}, {}, c10::Device(type));
  const std::string backend = c10::toString(key);
  const DeviceInfo info(type);
  if (!info.available()) throw Skip{concat({"no ", backend, " device is available"})};
  for (const auto& [param, tensor] : GivenTensors(subject.self, arguments.data())) {
    if (info.supports(tensor.scalar_type())) continue;
    throw Skip{concat({backend, " has no ", dtype_name(tensor.scalar_type())})};
  }
  const bool any_dtype =
      op.mode != Op::Mode::kernels || op.cpu_fallback || op.function_for(backend) != nullptr ||
      (type == at::kMPS && op.metal != nullptr) ||
      (op.as_is &&
       subject.has_kernel_for_any({key, c10::DispatchKey::CompositeExplicitAutograd})) ||
      (!op.portable() && type != at::kCPU && subject.has_kernel_for_any({key}));
  if (!any_dtype && subject.kernel_for(arguments, backend) == nullptr) {
    throw Skip{concat({"the op has no ", backend, " kernel for some or all dtypes"})};
  }
  if (type == at::kCPU) return type;
  return {type, static_cast<c10::DeviceIndex>(info.current())};
}

inline void check_device(const Subject& subject, const Stack& arguments, c10::Device device) {
  const Stack on_cpu = subject.moved_to(arguments, at::kCPU);
  expect_same_sums(subject, on_cpu, subject.call(subject.moved_to(arguments, device)),
                   subject.run(on_cpu), {"on ", device.str(), " against the CPU"});
}

/// Calls the op on a side stream, where its inputs arrive late. Work that goes to any other stream
/// starts at once, and reads zeros.
inline void check_stream(const Subject& subject, const Stack& given) {
  constexpr int64_t kBallastBytes = 1U << 26U;
  constexpr int kBallastFills = 1000;  // Some tens of milliseconds on a fast GPU.
  const c10::Device device = subject.device_of(given);
  // This also loads the kernel, which may wait for all streams.
  const Outcome expected = subject.run(given);
  std::vector<std::pair<at::Tensor, at::Tensor>> late;  // Memory, and what it will hold.
  const Stack arguments = subject.mapped(given, [&](const Param&, const at::Tensor& tensor) {
    at::Tensor copy = replica(tensor);
    if (copy.is_cpu() || !is_dense(copy)) return copy;
    const at::Tensor memory = copy.as_strided({span_of(copy.sizes(), copy.strides())}, {1});
    late.emplace_back(memory, memory.clone());
    memory.zero_();
    return copy;
  });
  const at::Tensor ballast = new_tensor({kBallastBytes}, at::kByte, device);
  wait_for(device);
  const c10::StreamGuard side(backend_of(device.type()).getStreamFromGlobalPool(device));
  for (int turn = 0; turn < kBallastFills; ++turn) ballast.fill_(1);
  for (const auto& [memory, values] : late) memory.copy_(values);
  const std::string text = difference(subject.call(arguments), expected, subject.tolerance);
  if (text.empty()) return;
  throw Fault{
      "it does not launch on the current stream, which is ctx.stream() or "
      "at::cuda::getCurrentCUDAStream(). On a side stream, " +
      text};
}

}  // namespace harness
OPWRIGHT_END_DETAIL
