// Casts an op's floating-point inputs as its autocast policy says.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include <opwright/hosts/torch/compat.hpp>
#include <opwright/hosts/torch/contract.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline constexpr std::array<std::pair<c10::DispatchKey, c10::DeviceType>, 5> kAutocastKeys{{
    {c10::DispatchKey::AutocastCPU, at::kCPU},
    {c10::DispatchKey::AutocastCUDA, at::kCUDA},
    {c10::DispatchKey::AutocastMPS, at::kMPS},
    {c10::DispatchKey::AutocastXPU, at::kXPU},
    {c10::DispatchKey::AutocastPrivateUse1, at::kPrivateUse1},
}};

/// As for built-in ops, float64 stays. A cast of a mutated argument would lose the write.
OPWRIGHT_COLD inline bool is_castable(const Param& param, const at::Tensor& tensor) {
  return !param.mutated && tensor.is_floating_point() && tensor.scalar_type() != at::kDouble;
}

OPWRIGHT_COLD inline at::ScalarType autocast_dtype(const Operator& self, c10::DeviceType device,
                                                   const IValue* arguments) {
  if (self.op.autocast == "lower_precision") return at::autocast::get_autocast_dtype(device);
  if (self.op.autocast == "float32") return at::kFloat;
  std::optional<at::ScalarType> widest;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (!is_castable(param, tensor)) continue;
    widest = c10::promoteTypes(widest.value_or(tensor.scalar_type()), tensor.scalar_type());
  }
  return widest.value_or(at::kFloat);
}

OPWRIGHT_COLD inline void run_autocast(const Operator& self, c10::DispatchKey key,
                                       c10::DeviceType device, const c10::OperatorHandle& handle,
                                       Stack& stack) {
  const c10::impl::ExcludeDispatchKeyGuard once(key);
  const at::ScalarType dtype = autocast_dtype(self, device, self.arguments(stack));
  // A view with a fixed element type, or an accumulator's, keeps the type that its kernel takes.
  const Kernel* variant = nullptr;
  for (const Kernel& kernel : self.op.kernels) {
    if (kernel.portable() != nullptr && kScalarTypes[kernel.element_type()] == dtype) {
      variant = &kernel;
    }
  }
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    const at::ScalarType wanted = variant != nullptr ? kScalarTypes[variant->dtype(param)] : dtype;
    if (!is_castable(param, tensor) || !c10::isFloatingType(wanted)) return tensor;
    return at::autocast::cached_cast(wanted, tensor, device);
  });
  call_boxed(handle, stack);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
