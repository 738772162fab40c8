// Checks which memory a kernel writes to, and that it honours the layout of its inputs.
#pragma once

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/run/aliases.hpp>
#include <opwright/testing/subject.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Tensors with guard zones before and behind them.
class GuardedTensors {
 public:
  /// A fault can hide behind one filling, but not behind both.
  explicit GuardedTensors(bool second_filling) : second_(second_filling) {}

  at::Tensor make(const std::string& name, c10::IntArrayRef sizes, at::ScalarType dtype) {
    const int64_t count = element_count(sizes);
    const int64_t guard = (std::max<int64_t>(count, 1024) + 63) / 64 * 64;
    const at::Tensor buffer = new_tensor({count + 2 * guard}, dtype, at::kCPU).fill_(guard_value());
    zones_.push_back({name, buffer, guard});
    at::Tensor tensor = buffer.narrow(0, guard, count).view(sizes);
    constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
    return tensor.fill_(!second_                                            ? 0
                        : tensor.is_floating_point() || tensor.is_complex() ? kNaN
                                                                            : 1);
  }

  void check() const {
    for (const auto& [name, buffer, guard] : zones_) {
      const std::vector<c10::complex<double>> values = elements_of<c10::complex<double>>(buffer);
      const double untouched = buffer.scalar_type() == at::kBool ? second_ : guard_value();
      const int64_t count = buffer.numel() - 2 * guard;
      for (int64_t i = -guard; i < count + guard; ++i) {
        if ((i >= 0 && i < count) || values[i + guard] == untouched) continue;
        throw Fault{concat({"the kernel writes to ", name, " at the flat index ", i,
                            ", but it has ", count, " elements"})};
      }
    }
  }

 private:
  struct Zone {
    std::string name;
    at::Tensor buffer;
    int64_t guard;
  };

  double guard_value() const { return second_ ? 96 : 0; }  // Exact in every dtype.

  bool second_;
  std::vector<Zone> zones_;
};

class GuardedAdapter final : public TorchAdapter {
 public:
  GuardedAdapter(const TorchOp& self, Stack& stack, GuardedTensors& guarded)
      : TorchAdapter(self, kCpu, at::kCPU, stack), guarded_(guarded) {}

 private:
  at::Tensor new_result(Slot result, const TensorRef& type) override {
    const c10::IntArrayRef sizes(type.sizes.data(), type.rank());
    const at::Tensor tensor = guarded_.make(result.name(), sizes, kScalarTypes.to_host(type.dtype));
    return type.strides != nullptr ? tensor.as_strided(sizes, {type.strides, type.rank()}) : tensor;
  }

  GuardedTensors& guarded_;
};

inline Outcome run_guarded(const Subject& subject, const Stack& given, bool second) {
  const Op& op = subject.op;
  GuardedTensors guarded(second);
  const Stack arguments = subject.mapped(given, [&](const Param& param, const at::Tensor& tensor) {
    if (!param.mutated) return contiguous_copy(tensor);
    return guarded.make(param.name, tensor.sizes(), tensor.scalar_type()).copy_(tensor);
  });
  Stack stack = arguments;
  if (subject.self.anchored) stack.insert(stack.begin(), IValue());
  GuardedAdapter(subject.self, stack, guarded).run();
  guarded.check();
  for (size_t i = 0; i < stack.size(); ++i) {
    const Param& result = op.results[i];
    if (result.cut_to == kNone) continue;
    stack[i] = trimmed(subject.self, result, stack[i].toTensor(), stack[result.cut_to].toTensor());
  }
  return subject.outcome(arguments, stack);
}

inline void check_bounds(const Subject& subject, const Stack& arguments) {
  run_guarded(subject, arguments, false);
  run_guarded(subject, arguments, true);
}

inline void check_unwritten(const Subject& subject, const Stack& arguments) {
  subject.expect_equal(run_guarded(subject, arguments, true),
                       run_guarded(subject, arguments, false),
                       {"an output depends on what its memory held before the call"});
}

/// For an op of opwright's, the host itself sees to it.
inline void check_aliases(const Subject& subject, const Stack& arguments) {
  Stack stack = arguments;
  subject.self.inner.call(stack);
  try {
    Aliases(subject.self, arguments.data(), Results(stack.begin(), stack.end())).refuse();
  } catch (const Error& error) {
    throw Fault{error.what()};
  }
}

inline void check_schema(const Subject& subject, const Stack& given) {
  const Stack arguments = subject.copied(given);
  subject.call(arguments);
  Outcome before;
  Outcome after;
  for (const size_t i : subject.self.tensors) {
    const Param& param = subject.op.arguments[i];
    if (param.mutated) continue;
    add_outputs(before, param, param.name, given[i]);
    add_outputs(after, param, param.name, arguments[i]);
  }
  const std::string text = difference(after, before, Tolerance());
  if (!text.empty()) throw Fault{"the kernel writes to an argument that is not declared: " + text};
  if (subject.is_foreign) check_aliases(subject, arguments);
}

inline void check_version(const Subject& subject, const Stack& given) {
  const Stack arguments = subject.copied(given);
  Outcome mutated;
  subject.add_mutated(mutated, arguments);
  std::vector<uint32_t> before;
  for (const Output& each : mutated) before.push_back(version_of(each.tensor));
  subject.call(arguments);
  for (size_t i = 0; i < mutated.size(); ++i) {
    if (version_of(mutated[i].tensor) != before[i]) continue;
    throw Fault{
        concat({"it mutates ", mutated[i].name,
                " and leaves its version counter, so autograd would not notice the write"})};
  }
}

inline constexpr std::array kLayouts{"transposed", "sliced", "offset", "expanded"};

/// A tensor of the same sizes in another layout. Only "expanded" changes the values.
inline at::Tensor in_layout(std::string_view layout, const at::Tensor& tensor) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  const auto long_dimension = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; });
  if (layout == "expanded" && long_dimension != sizes.end()) {
    // It keeps all its memory, so that a kernel which ignores strides is wrong, but does not crash.
    return contiguous_copy(tensor).narrow(long_dimension - sizes.begin(), 0, 1).expand(sizes);
  }
  std::vector<int64_t> strides(sizes.size());
  int64_t step = layout == "sliced" ? 2 : 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t d = layout == "transposed" ? i : sizes.size() - 1 - i;
    strides[d] = step;
    step *= std::max<int64_t>(sizes[d], 1);
  }
  const int64_t offset = layout == "offset" ? 3 : 0;
  return at::zeros({step + offset}, tensor.options())
      .as_strided(sizes, strides, offset)
      .copy_(tensor);
}

/// Calls `visit(arguments, param, layout)` with one argument at a time in each layout.
template <class Visit>
void for_each_layout(const Subject& subject, const Stack& given, const Visit& visit) {
  for (const size_t i : subject.self.tensors) {
    const Param& param = subject.op.arguments[i];
    for (const std::string_view layout : kLayouts) {
      if (param.mutated && layout == "expanded") continue;
      Stack arguments = subject.copied(given);
      arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
        return tensor.defined() ? in_layout(layout, tensor) : tensor;
      });
      // To refuse a layout is no fault.
      if (subject.is_foreign && !subject.takes(arguments)) continue;
      visit(arguments, param, layout);
    }
  }
}

inline void check_layout(const Subject& subject, const Stack& given) {
  for_each_layout(subject, given, [&](const Stack& arguments, const Param& param, auto layout) {
    const Outcome expected = subject.run(arguments);
    subject.expect_equal(subject.call(arguments), expected, {"with ", param.name, " ", layout});
  });
}

}  // namespace harness
OPWRIGHT_END_DETAIL
