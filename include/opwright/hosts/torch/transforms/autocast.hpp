// Casts an op's floating-point inputs as its autocast policy says.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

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

/// As for built-in ops, float64 and float8 stay. A cast of a mutated argument would lose the write.
inline bool is_castable(const Param& param, const at::Tensor& tensor) {
  return !param.mutated && tensor.is_floating_point() && tensor.scalar_type() != at::kDouble &&
         tensor.itemsize() > 1;
}

inline at::ScalarType autocast_dtype(const TorchOp& self, c10::DeviceType device,
                                     const IValue* arguments) {
  if (self.op.autocast == "lower_precision") return get_autocast_dtype(device);
  if (self.op.autocast == "float32") return at::kFloat;
  std::optional<at::ScalarType> widest;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (!is_castable(param, tensor)) continue;
    widest = c10::promoteTypes(widest.value_or(tensor.scalar_type()), tensor.scalar_type());
  }
  return widest.value_or(at::kFloat);
}

/// Of the portable kernels whose first type variable is `dtype`, the one that needs the fewest
/// casts, or null.
inline const Kernel* autocast_variant(const TorchOp& self, at::ScalarType dtype,
                                      const IValue* arguments) {
  constexpr int64_t kImpossible = 1U << 30U;
  const Op& op = self.op;
  const Kernel* best = nullptr;
  int64_t fewest = INT64_MAX;
  for (const Kernel& kernel : op.kernels) {
    if (kernel.portable() == nullptr) continue;
    const opwright_dtype element = kernel.element_type();
    if (element != OPWRIGHT_NO_DTYPE && kScalarTypes.to_host(element) != dtype) continue;
    int64_t casts = 0;
    for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
      if (kScalarTypes.to_host(kernel.dtype(param)) == tensor.scalar_type()) continue;
      casts += is_castable(param, tensor) ? 1 : kImpossible;
    }
    if (op.out_dtype != kNone &&
        chosen_dtype(op, kernel) != dtype_name(arguments[op.out_dtype].toScalarType())) {
      casts += kImpossible;
    }
    if (casts < fewest) best = &kernel;
    fewest = std::min(fewest, casts);
  }
  return best;
}

/// What `cast_back` needs to know of a call's arguments, once they are gone.
class ResultCast {
 public:
  ResultCast(const TorchOp& self, const IValue* arguments) : self_(self) {
    for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
      const bool counts = !param.mutated && tensor.is_floating_point() && tensor.itemsize() > 1;
      if (counts && !original_) original_ = tensor.scalar_type();
    }
    for (const Param& result : self.op.results) {
      const bool is_argument = result.same_as != kNone || is_given_as_argument(result, arguments);
      stays_.push_back(result.hidden || is_argument);
    }
  }

  /// Casts the results of the dtype `from`. The stack ends in `count`, which may lack hidden ones.
  void apply(Stack& stack, size_t count, at::ScalarType from) const {
    auto value = stack.end() - static_cast<std::ptrdiff_t>(count);
    for (const Param* result : self_.inner_results) {
      if (result->hidden && count != self_.inner_results.size()) continue;
      IValue& returned = *value++;
      if (stays_[result->index] || !original_) continue;
      returned = map_tensors(returned, [&](const at::Tensor& tensor) {
        return tensor.defined() && tensor.scalar_type() == from ? tensor.to(*original_) : tensor;
      });
    }
  }

 private:
  const TorchOp& self_;
  std::optional<at::ScalarType> original_;  // Of the first floating-point input.
  c10::SmallVector<bool, 8> stays_;
};

inline void run_autocast(const TorchOp& self, c10::DispatchKey key, c10::DeviceType device,
                         const c10::OperatorHandle& handle, Stack& stack) {
  const ExcludeKeys once(key);
  const at::ScalarType dtype = autocast_dtype(self, device, self.arguments(stack));
  std::optional<ResultCast> cast;
  if (self.op.casts_back) cast.emplace(self, self.arguments(stack));
  // A view with a fixed element type, or an accumulator's, keeps the type that its kernel takes.
  const Kernel* variant = autocast_variant(self, dtype, self.arguments(stack));
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    const at::ScalarType wanted =
        variant != nullptr ? kScalarTypes.to_host(variant->dtype(param)) : dtype;
    if (!is_castable(param, tensor) || !c10::isFloatingType(wanted)) return tensor;
    return cached_cast(wanted, tensor, device);
  });
  handle.callBoxed(stack);
  if (cast) cast->apply(stack, handle.schema().returns().size(), dtype);
}

OPWRIGHT_END_DETAIL
