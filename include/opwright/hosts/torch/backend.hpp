// The last step of dispatch: chooses the kernel for a device, or the fake.
#pragma once

#include <atomic>
#include <string_view>

#include <opwright/hosts/torch/device_guard.hpp>
#include <opwright/hosts/torch/run_aten.hpp>
#include <opwright/hosts/torch/run_portable.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Only ATen ops are asked, and each has one.
inline const Kernel& body_of(const Op& op) { return op.kernels.back(); }

[[noreturn]] OPWRIGHT_COLD inline void refuse_to_trace(const Operator& self) {
  const Op& op = self.op;
  const char* reason = "it has no fake. Add .fake(...), .any_device() or .composite()";
  for (const Param& result : op.results) {
    if (!result.type.holds_tensors()) reason = "it returns a value that is no tensor";
  }
  if (op.side_effects) reason = "it has side effects, which a compiler could drop or reorder";
  const std::string message = concat({"it cannot be traced or run on meta tensors: ", reason});
  // On NotImplementedError, torch.compile runs the op outside the graph. But it makes up a fake for
  // an op that mutates, and in some namespaces it runs the kernel on zeros to get one.
  const std::string_view space = std::string_view(op.name).substr(0, op.name.find(':'));
  if ((op.side_effects && self.mutates) || op.name == "fbgemm::gmm" ||
      is_one_of(space, {"aten", "prims", "debugprims", "quantized", "torchaudio", "torchtext",
                        "vision", "xla"})) {
    fail({message});
  }
  C10_THROW_ERROR(NotImplementedError, concat({self.name, ": ", message}));
}

OPWRIGHT_COLD inline void run_fake(const Operator& self, Stack& stack) {
  const Op& op = self.op;
  if (!has_fake(op)) refuse_to_trace(self);
  if (op.portable()) return run_portable_fake(self, stack);
  const Kernel* function = function_for(op, "Meta");
  if (function == nullptr && (self.fresh.empty() || self.fresh[0]->fake_like != kNone)) {
    return run_fake_rules(self, stack);
  }
  if (function != nullptr || !self.anchored) {
    return run_aten(self, function != nullptr ? *function : body_of(op), at::kMeta, stack);
  }
  // The body takes no tensor, so it makes its results wherever it is told to, or on the CPU.
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    const bool is_device = op.arguments[i].type.required().is(OPWRIGHT_KIND_DEVICE);
    if (is_device) self.arguments(stack)[i] = at::Device(at::kMeta);
  }
  run_aten(self, body_of(op), at::kMeta, stack);
  self.map_results(stack, [](const at::Tensor& tensor) { return tensor.to(at::kMeta); });
}

/// `function` is the ATen function that stands in for the portable kernel on this device, or null.
OPWRIGHT_GLUE inline void run_portable(const Operator& self, const Kernel* function,
                                       std::string_view backend, c10::Device device, Stack& stack) {
  const Op& op = self.op;
  const Contract contract(op, self.arguments(stack));
  // A shader or an ATen function serves the dtypes of any portable kernel.
  const bool stands_in = function != nullptr || (device.is_mps() && op.metal != nullptr);
  const Kernel& kernel = select_kernel(op, stands_in ? "" : backend, contract.dtypes());
  if (function != nullptr) return run_aten(self, *function, device, stack);
  PortableCall(self, kernel, device).run(contract, stack, allocate);
}

/// `OpHandler::run_aten_on_cpu` bypasses this and `run_backend`, so it needs the same checks.
OPWRIGHT_GLUE inline void run_kernel(const Operator& self, std::string_view backend,
                                     c10::Device device, Stack& stack) {
  const Op& op = self.op;
  if (self.mutates) separate_writes(self, self.arguments(stack));
  const Kernel* function = backend == "CPU" ? self.cpu_function : function_for(op, backend);
  if (op.portable()) return run_portable(self, function, backend, device, stack);
  if (function == nullptr && op.mode != Op::Mode::any_device) no_kernel_for_device(op, backend);
  run_aten(self, function != nullptr ? *function : body_of(op), device, stack);
}

OPWRIGHT_COLD inline at::Tensor copy_to(const at::Tensor& tensor, c10::Device device) {
  return allocate(tensor.sizes(), tensor.scalar_type(), device).copy_(tensor);
}

OPWRIGHT_COLD inline void run_on_cpu(const Operator& self, c10::Device device, Stack& stack) {
  WriteBacks write_backs;
  if (self.mutates) separate_writes(self, self.arguments(stack));
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    return write_backs.replace(param, tensor, copy_to(tensor, at::kCPU));
  });
  run_kernel(self, "CPU", at::kCPU, stack);
  write_backs.commit();
  self.map_results(stack, [&](const at::Tensor& tensor) { return copy_to(tensor, device); });
}

/// For a back end that the op has a kernel for.
OPWRIGHT_GLUE inline void run_backend(const Operator& self, c10::DispatchKey key, Stack& stack) {
  const c10::Device device = common_device(self, self.arguments(stack));
  if (key == c10::DispatchKey::CPU) return run_kernel(self, "CPU", device, stack);
  if (key == c10::DispatchKey::Meta) return run_fake(self, stack);
  const DeviceGuard guard(device);
  run_kernel(self, c10::toString(key), device, stack);
}

/// For all other back ends, and for a call without a tensor.
OPWRIGHT_COLD inline void run_other_backend(const Operator& self, c10::DispatchKeySet keys,
                                            std::atomic<bool>& warned, Stack& stack) {
  using c10::DispatchKey;
  const DispatchKey key =
      (keys & c10::getRuntimeDispatchKeySet(DispatchKey::CompositeExplicitAutograd))
          .highestPriorityTypeId();
  if (key == DispatchKey::Undefined) return run_backend(self, DispatchKey::CPU, stack);
  const bool dense = c10::toFunctionalityKey(key) == DispatchKey::Dense;
  if (!self.op.cpu_fallback || !dense || key == DispatchKey::Meta || key == DispatchKey::CPU) {
    return run_backend(self, key, stack);
  }
  const c10::Device device = common_device(self, self.arguments(stack));
  if (!warned.exchange(true)) {
    TORCH_WARN(concat({self.name, " has no kernel for ", c10::toString(key),
                       ", so it copies its tensors to the CPU and back"}));
  }
  const DeviceGuard guard(device);
  run_on_cpu(self, device, stack);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
