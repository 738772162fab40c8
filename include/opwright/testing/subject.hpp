// The op under test, and the ways to call it.
#pragma once

#include <ATen/Context.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/compat/device.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>
#include <opwright/testing/compare.hpp>
#include <opwright/testing/layouts.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Ends a check that has found a fault.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Ends a check that cannot be made.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline std::string message_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

/// Throws what work on the device has caused so far.
inline void wait_for(c10::Device device) {
  if (!device.is_cpu() && !device.is_meta())
    backend_of(device.type()).synchronizeDevice(device.index());
}

/// After some errors, a GPU fails in all further work.
inline bool is_lost(c10::Device device) {
  try {
    wait_for(device);
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

/// Adds the tensors and numbers in `value` to an outcome.
inline void add_outputs(Outcome& outcome, const Param& param, const std::string& name,
                        const IValue& value) {
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      add_outputs(outcome, param, c10::str(name, "[", entry.key(), "]"), entry.value());
    }
  } else if (value.isList() || value.isTuple()) {
    const c10::ArrayRef<IValue> items = items_of(value);
    for (size_t i = 0; i < items.size(); ++i) {
      add_outputs(outcome, param, concat({name, "[", i, "]"}), items[i]);
    }
  } else if (value.isScalar()) {
    outcome.push_back({name, &param, at::scalar_tensor(value.toScalar(), value.toScalar().type())});
  } else if (value.isTensor() && value.toTensor().defined()) {
    outcome.push_back({name, &param, value.toTensor()});
  }
}

struct Subject {
  /// A copy of the arguments with each tensor replaced.
  Stack mapped(Stack arguments,
               c10::function_ref<at::Tensor(const Param&, const at::Tensor&)> map) const {
    self.map_arguments(arguments.data(), map);
    return arguments;
  }

  /// Copies in the same layouts, which a kernel may write to.
  Stack copied(const Stack& arguments) const {
    return mapped(arguments,
                  [](const Param&, const at::Tensor& tensor) { return replica(tensor); });
  }

  Stack moved_to(const Stack& arguments, c10::Device device) const {
    return mapped(arguments, [&](const Param& param, const at::Tensor& tensor) {
      return replica(tensor, tensor.scalar_type(), param.stays_on_cpu ? at::kCPU : device);
    });
  }

  /// That of the first tensor which is not on the CPU, or else the CPU.
  c10::Device device_of(const Stack& arguments) const {
    for (const auto& [param, tensor] : GivenTensors(self, arguments.data())) {
      if (!tensor.is_cpu()) return tensor.device();
    }
    return at::kCPU;
  }

  /// Takes the results of the inner op, and trims them. The mutated arguments follow them.
  Outcome outcome(const Stack& arguments, const Stack& results) const {
    Outcome outcome;
    for (size_t i = 0; i < results.size(); ++i) {
      const Param& result = *self.inner_results[i];
      const auto count = std::ranges::find(self.inner_results, result.cut_to, &Param::index);
      add_outputs(outcome, result, result.name,
                  result.cut_to == kNone
                      ? results[i]
                      : trimmed(self, result, results[i].toTensor(),
                                results[count - self.inner_results.begin()].toTensor()));
    }
    add_mutated(outcome, arguments);
    return outcome;
  }

  void add_mutated(Outcome& outcome, const Stack& arguments) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Param& param = op.arguments[i];
      if (param.mutated) add_outputs(outcome, param, param.name, arguments[i]);
    }
  }

  /// Calls the op on these very tensors, as a user would.
  Outcome call_public(const Stack& arguments) const {
    reseed(arguments);
    Stack stack = arguments;
    outer.callBoxed(stack);
    wait_for(device_of(arguments));
    Outcome outcome;
    const IValue* next = stack.data();
    for (const Param& result : op.results) {
      if (!result.hidden) add_outputs(outcome, result, result.name, *next++);
    }
    add_mutated(outcome, arguments);
    return outcome;
  }

  /// Likewise, and it gives hidden results too.
  Outcome call(const Stack& arguments) const {
    reseed(arguments);
    Stack stack = arguments;
    if (self.anchored) stack.insert(stack.begin(), anchor_for(self, arguments.data()));
    inner.callBoxed(stack);
    wait_for(device_of(arguments));
    return outcome(arguments, stack);
  }

  /// Calls the op on copies.
  Outcome run(const Stack& arguments) const { return call(copied(arguments)); }

  std::vector<at::Generator> generators(const Stack& arguments) const {
    std::vector<at::Generator> all{at::globalContext().defaultGenerator(at::kCPU)};
    const c10::Device device = device_of(arguments);
    if (device.is_cuda()) all.push_back(at::globalContext().defaultGenerator(device));
    for (const IValue& value : arguments) {
      if (value.isGenerator()) all.push_back(value.toGenerator());
    }
    return all;
  }

  /// Makes a random op repeat itself.
  void reseed(const Stack& arguments) const {
    for (at::Generator& generator : generators(arguments)) generator.set_current_seed(seed);
  }

  /// Whether a call takes numbers from one of PyTorch's generators.
  bool is_random(const Stack& arguments) const {
    const auto states = [&] {
      Tensors all;
      for (const at::Generator& each : generators(arguments)) all.push_back(each.get_state());
      return all;
    };
    reseed(arguments);
    const Tensors before = states();
    run(arguments);
    return !std::ranges::equal(before, states(), &at::Tensor::equal);
  }

  bool has_kernel_for_any(std::initializer_list<c10::DispatchKey> keys) const {
    return std::ranges::any_of(
        keys, [&](c10::DispatchKey key) { return inner.hasKernelForDispatchKey(key); });
  }

  bool has_portable_kernel(const DeviceKind& kind) const {
    return op.portable() && op.function_for(kind.name) == nullptr &&
           std::ranges::count(op.kernels, kind.name, &Kernel::device) > 0;
  }

  /// Whether a portable kernel serves their device, so that it can run under guard.
  bool can_guard(const Stack& arguments) const {
    const c10::Device device = device_of(arguments);
    return device.is_cuda() ? has_portable_kernel(kCuda)
                            : device.is_cpu() && has_portable_kernel(kCpu);
  }

  bool falls_back_to_portable_kernel(const Stack& arguments) const {
    return op.cpu_fallback && !can_guard(arguments) && has_portable_kernel(kCpu);
  }

  /// The name of the kernels that would run. A shader serves the dtypes of the CPU's.
  std::string_view kernels_for(const Stack& arguments) const {
    return device_of(arguments).is_cuda() && !op.cpu_fallback ? kCuda.name : kCpu.name;
  }

  /// Throws a Fault that starts with `situation` if the outcomes differ.
  void expect_equal(const Outcome& got, const Outcome& expected, Pieces situation) const {
    const std::string text = difference(got, expected, tolerance);
    if (!text.empty()) throw Fault{concat({concat(situation), ", ", text})};
  }

  /// The portable kernel that would take these arguments on a device, or null.
  const Kernel* kernel_for(const Stack& arguments, std::string_view device) const {
    if (!op.portable()) return nullptr;
    TracedSizes traced;
    return find_kernel(op, TorchOperands(op, arguments.data(), traced).all(), device);
  }

  /// The arguments in the dtypes that a portable kernel takes.
  Stack converted(const Stack& arguments, const Kernel& kernel) const {
    Stack fitted = mapped(arguments, [&](const Param& param, const at::Tensor& tensor) {
      return replica(tensor, kScalarTypes.to_host(kernel.dtype(param)), tensor.device());
    });
    if (op.out_dtype != kNone) {
      fitted[op.out_dtype] = kScalarTypes.to_host(kernel.dtype(op.results[op.chosen_result]));
    }
    return fitted;
  }

  Stack converted(const Stack& arguments, at::ScalarType floating) const {
    return mapped(arguments, [&](const Param&, const at::Tensor& tensor) {
      return tensor.is_floating_point() ? replica(tensor, floating, tensor.device()) : tensor;
    });
  }

  /// The same values in the most precise dtypes that the op may take on their device.
  Stack widened(const Stack& arguments) const {
    if (device_of(arguments).is_mps()) return converted(arguments, at::kFloat);
    if (!op.portable()) return converted(arguments, at::kDouble);
    const Kernel* widest = kernel_for(arguments, kAnyDevice);
    for (const Kernel& kernel : op.kernels) {
      if (widest == nullptr || kernel.portable() == nullptr ||
          kernel.device != kernels_for(arguments))
        continue;
      if (all_tensors(kernel, *widest, &holds_all_of)) widest = &kernel;
    }
    return widest != nullptr ? converted(arguments, *widest) : arguments;
  }

  static bool holds_all_of(opwright_dtype wide, opwright_dtype narrow) {
    const bool is_inexact = is_floating(wide) || is_complex(wide);
    return wide == narrow || (is_inexact && dtype_info(wide).kind == dtype_info(narrow).kind &&
                              dtype_info(wide).bytes > dtype_info(narrow).bytes);
  }

  /// Whether `holds` is true of the dtypes that two portable kernels have for each tensor.
  bool all_tensors(const Kernel& a, const Kernel& b,
                   bool (*holds)(opwright_dtype, opwright_dtype)) const {
    const auto fits = [&](const Param& param) {
      return !param.type.holds_tensors() || holds(a.dtype(param), b.dtype(param));
    };
    return std::ranges::all_of(op.arguments, fits) && std::ranges::all_of(op.results, fits);
  }

  /// As in `x: float32 [2, 3], alpha: 0.5`.
  std::string text(const Stack& arguments) const {
    std::string items;
    for (size_t i = 0; i < arguments.size(); ++i) {
      std::string value;
      for (const at::Tensor& tensor : TensorsIn(arguments[i])) {
        if (!tensor.defined()) continue;
        append_item(value, {dtype_name(tensor.scalar_type())}, "; ");
        if (!tensor.is_nested()) append(value, {" ", sizes_text(tensor.sizes())});
        if (!tensor.is_cpu()) append(value, {" on ", tensor.device().str()});
        if (is_dense(tensor) && !tensor.is_contiguous()) {
          append(value, {" with strides ", sizes_text(tensor.strides())});
        }
      }
      append_item(items,
                  {op.arguments[i].name, ": ", value.empty() ? c10::str(arguments[i]) : value});
    }
    return items;
  }

  // These two describe the op. Calls go through the two handles, which another host may serve.
  const TorchOp& self;
  const Op& op;
  c10::OperatorHandle outer;
  c10::OperatorHandle inner;
  bool has_samples;
  uint64_t seed;
  std::optional<Tolerance> tolerance;
  // `torch.library.custom_op` registers a fake and a backward that raise until it is given some.
  bool fake_is_placeholder;
  bool backward_is_placeholder;
  std::function<void(c10::function_ref<void()>)> in_forward_mode;
};

}  // namespace harness
OPWRIGHT_END_DETAIL
