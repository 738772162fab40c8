// What a test says about the op that it checks.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <opwright/testing/runner.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace testing {

/// The checks of one op. Pass it to EXPECT_TRUE, or call `run`.
class [[nodiscard]] Check {
 public:
  /// `name` is as in "demo::add" or "demo::add.out".
  explicit Check(std::string name) : settings_{std::move(name)} {}

  /// Adds a call to check. Arguments that are left out take their defaults. Without a sample, a
  /// portable op gets inputs that are drawn from its shape text.
  template <class... Args>
  Check& sample(const Args&... arguments) {
    settings_.samples.push_back({boxed(arguments)...});
    return *this;
  }

  /// Fixes an argument, or the size of a dimension, instead of drawing it.
  template <class Value>
  Check& with(const std::string& name, const Value& value) {
    settings_.fixed[name] = boxed(value);
    return *this;
  }

  /// An ATen function with the op's arguments and results, which gets float64 CPU tensors.
  template <class Function>
  Check& reference(Function function) {
    const detail::Payload payload = detail::host_part<Function>().payload(function);
    settings_.reference_signature = payload.signature;
    settings_.reference = [payload](detail::Stack& arguments) {
      detail::Stack results(payload.signature->param_count);
      reinterpret_cast<detail::Thunk>(payload.function)(payload.data, arguments.data(),
                                                        results.data());
      return results;
    };
    return *this;
  }

  /// For an ATen op, also runs each sample in these floating dtypes. For a portable op, checks
  /// only these of its dtypes.
  Check& dtypes(std::vector<at::ScalarType> types) {
    settings_.dtypes = std::move(types);
    return *this;
  }

  /// Replaces the tolerances by dtype. `absolute` counts in root mean squares of the tensor.
  Check& tolerance(double relative, double absolute) {
    settings_.tolerance = {relative, absolute};
    return *this;
  }

  /// Draws other inputs. The default is 0.
  Check& seed(uint64_t value) {
    settings_.seed = value;
    return *this;
  }

  /// Turns one check off, such as "gradient".
  Check& skip(std::string_view check) {
    detail::harness::require_check(check);
    settings_.skipped.emplace_back(check);
    return *this;
  }

  /// Runs the checks. Throws Error if there is no such op, or if these settings do not fit it.
  [[nodiscard]] Report run() const { return detail::harness::Runner(settings_).run(); }

  /// Runs the checks, and prints what they had to skip.
  operator ::testing::AssertionResult() const {  // NOLINT(google-explicit-constructor)
    const Report report = run();
    for (const std::string& reason : report.skipped) {
      std::printf("%s: skipped %s\n", settings_.name.c_str(), reason.c_str());
    }
    ::testing::AssertionResult result(report.failures.empty());
    for (const Failure& failure : report.failures) result << "\n" << failure.message;
    return result;
  }

 private:
  template <class Value>
  static c10::IValue boxed(const Value& value) {
    if constexpr (std::is_same_v<Value, std::nullopt_t>) {
      return {};
    } else if constexpr (detail::Text<Value>) {
      return std::string(value);
    } else {
      static_assert(detail::Supported<Value>, "opwright: no schema can hold this value");
      return detail::box(value);
    }
  }

  detail::harness::Settings settings_;
};

/// Starts the checks of the op `name`, which any library of this process may have registered,
/// with opwright or without.
inline Check check(std::string name) { return Check(std::move(name)); }

}  // namespace testing
OPWRIGHT_END_NAMESPACE
