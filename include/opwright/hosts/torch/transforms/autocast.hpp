// Casts an op's floating-point inputs as its autocast policy says.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include <opwright/call/autocast.hpp>
#include <opwright/hosts/torch/compat/transforms.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr std::array<std::pair<c10::DispatchKey, c10::DeviceType>, 5> kAutocastKeys{{
    {c10::DispatchKey::AutocastCPU, at::kCPU},
    {c10::DispatchKey::AutocastCUDA, at::kCUDA},
    {c10::DispatchKey::AutocastMPS, at::kMPS},
    {c10::DispatchKey::AutocastXPU, at::kXPU},
    {c10::DispatchKey::AutocastPrivateUse1, at::kPrivateUse1},
}};

inline std::optional<c10::DeviceType> autocast_device(c10::DispatchKey key) {
  for (const auto& [autocast_key, device] : kAutocastKeys) {
    if (key == autocast_key) return device;
  }
  return std::nullopt;
}

inline CastPlan plan_casts(const TorchOp& self, c10::DeviceType device, const IValue* arguments) {
  const Op& op = self.op;
  c10::SmallVector<CastOperand, 8> operands;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    operands.push_back({&param, kScalarTypes.from_host(tensor.scalar_type())});
  }
  const auto asked = std::ranges::find_if(op.arguments, [&](const Param& param) {
    return param.type.required().is(OPWRIGHT_KIND_DTYPE) && !arguments[param.index].isNone();
  });
  return {op, operands, kScalarTypes.from_host(get_autocast_dtype(device)),
          asked != op.arguments.end() ? dtype_name(arguments[asked->index].toScalarType()) : ""};
}

/// The stack ends in the results of the inner op, or else of its wrapper.
inline void cast_results(const TorchOp& self, const CastPlan& plan, const Buffer<bool>& is_argument,
                         bool is_inner, Stack& stack) {
  auto value = stack.rbegin();
  for (size_t i = self.op.results.size(); i-- > 0;) {
    const Param& result = self.op.results[i];
    if (is_inner ? result.same_as != kNone && !self.op.as_is : result.hidden) continue;
    IValue& returned = *value++;
    if (is_argument[i]) continue;
    returned = map_tensors(returned, [&](const at::Tensor& tensor) {
      if (!tensor.defined()) return tensor;
      const opwright_dtype own = kScalarTypes.from_host(tensor.scalar_type());
      const opwright_dtype wanted = plan.of_result(result, own);
      return wanted != own ? tensor.to(kScalarTypes.to_host(wanted)) : tensor;
    });
  }
}

inline void run_autocast(const TorchOp& self, c10::DispatchKey key, c10::DeviceType device,
                         const c10::OperatorHandle& handle, Stack& stack) {
  const ExcludeKeys once(key);
  IValue* arguments = self.arguments(stack);
  const CastPlan plan = plan_casts(self, device, arguments);
  const Buffer<bool> is_argument(self.op.results.size(), [&](size_t i) {
    return is_an_argument(self.op.results[i], arguments);
  });
  self.map_arguments(arguments, [&](const Param& param, const at::Tensor& tensor) {
    const opwright_dtype own = kScalarTypes.from_host(tensor.scalar_type());
    const opwright_dtype wanted = plan.of_argument({&param, own});
    return wanted != own ? cached_cast(kScalarTypes.to_host(wanted), tensor, device) : tensor;
  });
  handle.callBoxed(stack);
  if (!self.op.casts_back) return;
  cast_results(self, plan, is_argument, handle == self.inner.name().handle, stack);
}

OPWRIGHT_END_DETAIL
