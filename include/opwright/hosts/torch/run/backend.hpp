// The last step of dispatch: chooses the kernel for a device, or the fake.
#pragma once

#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include <opwright/hosts/torch/run/aten.hpp>
#include <opwright/hosts/torch/run/fake.hpp>
#include <opwright/hosts/torch/run/services.hpp>

OPWRIGHT_BEGIN_DETAIL

inline void run_kernel(const TorchOp& self, const DeviceKind& kind, c10::Device device,
                       Stack& stack) {
  const Op& op = self.op;
  const Kernel* function = kind.name == kCpu.name ? self.cpu_function : op.function_for(kind.name);
  if (function == nullptr) {
    if (op.portable()) return TorchServices(self, kind, device, stack).run();
    if (op.mode != Op::Mode::any_device) no_kernel_for_device(op, kind.name);
    function = &op.body();
  }
  AtenCall(self, *function, device).run(stack);
}

inline at::Tensor copy_to(const at::Tensor& tensor, c10::Device device) {
  return new_tensor(tensor.sizes(), tensor.scalar_type(), device).copy_(tensor);
}

inline void run_on_cpu(const TorchOp& self, c10::Device device, Stack& stack) {
  // The fake may promise the layout of the inputs.
  const auto moved = [&](const at::Tensor& tensor, c10::Device to) {
    if (!self.op.follows_layout()) return copy_to(tensor, to);
    return at::empty_like(tensor, tensor.options().device(to)).copy_(tensor);
  };
  WriteBacks write_backs;
  if (self.mutates) separate_writes(self, self.arguments(stack));
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    return write_backs.replace(param, tensor, moved(tensor, at::kCPU));
  });
  run_kernel(self, kCpu, at::kCPU, stack);
  write_backs.commit();
  self.map_results(stack, [&](const at::Tensor& tensor) { return moved(tensor, device); });
}

/// A kernel that reads through a pointer needs all its tensors on its device.
inline void move_host_scalars(const TorchOp& self, IValue* arguments, c10::Device device) {
  const auto must_move = [](const ParamTensor& each) {
    return is_host_scalar(each.param, each.tensor);
  };
  if (device.is_cpu() || std::ranges::none_of(GivenTensors(self, arguments), must_move)) return;
  self.map_arguments(arguments, [&](const Param& param, const at::Tensor& tensor) {
    if (!is_host_scalar(param, tensor)) return tensor;
    if (device.is_meta()) return copy_to(tensor, device);
    // A fill takes the number as its argument. A copy would wait for the GPU.
    return new_tensor({}, tensor.scalar_type(), device).fill_(tensor.item());
  });
}

/// For a back end that the op has a kernel for.
inline void run_backend(const TorchOp& self, c10::DispatchKey key, Stack& stack) {
  const c10::Device device = common_device(self, self.arguments(stack));
  if (key == c10::DispatchKey::CPU) return run_kernel(self, kCpu, device, stack);
  move_host_scalars(self, self.arguments(stack), device);
  if (key == c10::DispatchKey::Meta) return run_fake(self, stack);
  const c10::DeviceGuard guard(device);
  run_kernel(self, device_called(c10::toString(key)), device, stack);
}

/// For a call in which the dispatcher has seen no tensor.
inline void run_without_key(const TorchOp& self, Stack& stack) {
  const c10::Device device = common_device(self, self.arguments(stack));
  const bool has_none = GivenTensors(self, self.arguments(stack)).empty();
  if (has_none && !self.op.portable() && self.cpu_function == nullptr) {
    return AtenCall(self, self.op.body(), device).run(stack);
  }
  run_backend(self, c10::computeDispatchKey(std::nullopt, std::nullopt, device), stack);
}

/// For all other back ends.
inline void run_other_backend(const TorchOp& self, c10::DispatchKeySet keys, Stack& stack) {
  using c10::DispatchKey;
  const DispatchKey key =
      (keys & c10::getRuntimeDispatchKeySet(DispatchKey::CompositeExplicitAutograd))
          .highestPriorityTypeId();
  if (key == DispatchKey::Undefined) return run_without_key(self, stack);
  const bool dense = c10::toFunctionalityKey(key) == DispatchKey::Dense;
  if (!self.op.cpu_fallback || !dense || key == DispatchKey::Meta || key == DispatchKey::CPU) {
    return run_backend(self, key, stack);
  }
  const c10::Device device = common_device(self, self.arguments(stack));
  if (is_capturing(device)) refuse_fallback_in_graph();
  if (self.findings.fallback_warning.claim())
    warn_user(fallback_warning(self.op, c10::toString(key)));
  const c10::DeviceGuard guard(device);
  run_on_cpu(self, device, stack);
}

OPWRIGHT_END_DETAIL
