// The op under test, and the ways to call it.
#pragma once

#include <ATen/Context.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/run/wrapper.hpp>
#include <opwright/testing/compare.hpp>
#include <opwright/testing/foreign.hpp>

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

/// Adds the tensors and numbers in `value` to an outcome.
inline void add_outputs(Outcome& outcome, const Param& param, const std::string& name,
                        const IValue& value) {
  if (value.isList()) {
    const c10::ArrayRef<IValue> items = value.toListRef();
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

  /// Contiguous copies, which a kernel may write to.
  Stack copied(const Stack& arguments) const {
    return mapped(arguments, [](const Param&, const at::Tensor& tensor) {
      return copy_to(tensor.detach(), tensor.device());
    });
  }

  Stack moved_to(const Stack& arguments, c10::Device device) const {
    return mapped(arguments, [&](const Param& param, const at::Tensor& tensor) {
      return copy_to(tensor, param.stays_on_cpu ? at::kCPU : device);
    });
  }

  /// The results, then the mutated arguments.
  Outcome outcome(const Stack& arguments, const Stack& results) const {
    Outcome outcome;
    for (size_t i = 0; i < results.size(); ++i) {
      add_outputs(outcome, op.results[i], op.results[i].name, results[i]);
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

  /// Calls the op on these very tensors.
  Outcome call(const Stack& arguments) const {
    reseed(arguments);
    Stack stack = arguments;
    call_with_hidden(self, stack);
    return outcome(arguments, stack);
  }

  /// Calls the op on copies.
  Outcome run(const Stack& arguments) const { return call(copied(arguments)); }

  /// Whether a call returns.
  bool takes(const Stack& arguments) const {
    try {
      call(arguments);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// Makes a random op repeat itself.
  void reseed(const Stack& arguments) const {
    at::Generator(at::globalContext().defaultGenerator(at::kCPU)).set_current_seed(seed);
    for (const IValue& value : arguments) {
      if (value.isGenerator()) value.toGenerator().set_current_seed(seed);
    }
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
      return tensor.to(kScalarTypes.to_host(kernel.dtype(param)));
    });
    if (op.out_dtype != kNone) {
      fitted[op.out_dtype] = kScalarTypes.to_host(kernel.dtype(op.results[op.chosen_result]));
    }
    return fitted;
  }

  Stack converted(const Stack& arguments, at::ScalarType floating) const {
    return mapped(arguments, [&](const Param&, const at::Tensor& tensor) {
      return tensor.is_floating_point() ? tensor.to(floating) : tensor;
    });
  }

  /// The same values in the most precise dtypes that the op takes on the CPU.
  Stack widened(const Stack& arguments) const {
    if (!op.portable()) {
      const Stack wide = converted(arguments, at::kDouble);
      // An ATen kernel tells its dtypes only by refusing one.
      return takes(copied(wide)) ? wide : arguments;
    }
    const Kernel* widest = kernel_for(arguments, kAnyDevice);
    for (const Kernel& kernel : op.kernels) {
      if (widest == nullptr || kernel.portable() == nullptr || kernel.device != kCpu.name) continue;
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
        append_item(value, {dtype_name(tensor.scalar_type()), " ", sizes_text(tensor.sizes())},
                    "; ");
      }
      append_item(items,
                  {op.arguments[i].name, ": ", value.empty() ? c10::str(arguments[i]) : value});
    }
    return items;
  }

  const TorchOp& self;
  const Op& op;
  uint64_t seed;
  std::optional<Tolerance> tolerance;
  bool is_foreign;  // No host of opwright stands between a call and its kernel.
};

}  // namespace harness
OPWRIGHT_END_DETAIL
