// The op through which `opwright.testing.check` runs the checks. The package compiles this file.
#pragma once

#include <torch/library.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <opwright/testing/runner.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

inline std::vector<std::string> strings_in(const IValue& list) {
  std::vector<std::string> strings;
  for (const IValue& item : list.toListRef()) strings.push_back(item.toStringRef());
  return strings;
}

inline Stack call_op(const std::string& name, Stack arguments) {
  find_handle(name.c_str()).callBoxed(arguments);
  return arguments;
}

/// `watch`, `in_forward_mode`, `sample` and `reference` name ops that Python has defined, so
/// PyTorch converts all values. The first two get a step, which they are to pass to `run_step`.
inline constexpr const char* kCheckSchema =
    "check(str name, str served_as, bool fake_is_placeholder, bool backward_is_placeholder, "
    "str watch, str in_forward_mode, str? sample, str? reference, Dict(str, Any) fixed, "
    "ScalarType[] dtypes, "
    "float[] tolerance, int seed, str[] skipped) -> (str[] failures, str[] skipped)";

using Step = c10::function_ref<void()>;

inline void run_step(int64_t address) {
  (*reinterpret_cast<const Step*>(address))();  // NOLINT(performance-no-int-to-ptr)
}

inline Settings read_settings(const Stack& arguments) {
  const IValue* next = arguments.data();
  Settings settings{next++->toStringRef()};
  settings.served_as = next++->toStringRef();
  settings.fake_is_placeholder = next++->toBool();
  settings.backward_is_placeholder = next++->toBool();
  settings.watch = [name = next++->toStringRef()](const std::string& what, Step step) {
    call_op(name, {valid_text(what), reinterpret_cast<int64_t>(&step)});
  };
  settings.in_forward_mode = [name = next++->toStringRef()](Step step) {
    call_op(name, {reinterpret_cast<int64_t>(&step)});
  };
  if (const IValue& sample = *next++; !sample.isNone()) {
    settings.samples.push_back(call_op(sample.toStringRef(), {}));
  }
  if (const IValue& reference = *next++; !reference.isNone()) {
    settings.reference = [name = reference.toStringRef()](Stack& given) {
      return call_op(name, given);
    };
  }
  for (const auto& entry : next++->toGenericDict()) {
    settings.fixed[entry.key().toStringRef()] = entry.value();
  }
  for (const IValue& dtype : next++->toListRef()) settings.dtypes.push_back(dtype.toScalarType());
  if (const auto tolerance = next++->toListRef(); !tolerance.empty()) {
    settings.tolerance = {tolerance[0].toDouble(), tolerance[1].toDouble()};
  }
  settings.seed = static_cast<uint64_t>(next++->toInt());
  settings.skipped = strings_in(*next);
  for (const std::string& check : settings.skipped) require_check(check);
  return settings;
}

inline void check_for_python(const c10::OperatorHandle& /*op*/, Stack* stack) {
  const Settings settings = read_settings(*stack);
  const testing::Report report = Runner(settings).run();
  std::vector<std::string> failures;
  failures.reserve(report.failures.size());
  for (const testing::Failure& failure : report.failures) failures.push_back(failure.message);
  *stack = {string_list(failures), string_list(report.skipped)};
}

TORCH_LIBRARY(opwright_testing, m) {
  m.def("run_step(int address) -> ()", &run_step);
  m.def(kCheckSchema);
  m.impl("check", torch::CppFunction::makeFromBoxedFunction<&check_for_python>());
}

}  // namespace harness
OPWRIGHT_END_DETAIL
