// What the harness is asked to check, and what it answers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/testing/crash_note.hpp>
#include <opwright/testing/draw.hpp>
#include <opwright/testing/foreign.hpp>
#include <opwright/testing/gradient_check.hpp>
#include <opwright/testing/value_checks.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace testing {

/// The first fault that one check has found.
struct Failure {
  std::string check;    ///< Such as "layout".
  std::string message;  ///< With the argument, the first wrong element, the inputs and the seed.
};

/// What checking an op has found.
struct Report {
  std::vector<Failure> failures;     ///< Empty if the op passed.
  std::vector<std::string> skipped;  ///< What could not be checked, and why.
};

}  // namespace testing

namespace detail::inline OPWRIGHT_DETAIL_RELEASE::harness {

inline constexpr std::array<std::string_view, 15> kChecks{
    "bounds",   "unwritten", "rows",      "loops",  "schema", "version", "fake",  "layout",
    "gradient", "dtype",     "reference", "device", "stream", "threads", "slices"};

inline void require_check(std::string_view check) {
  if (std::ranges::count(kChecks, check) > 0) return;
  std::string names;
  for (const std::string_view name : kChecks) append_item(names, {name});
  fail({check, " is none of the checks ", names});
}

struct Settings {
  std::string name;
  std::string served_as{};  // The name to call, if the stable adapter has the same code.
  std::vector<Stack> samples{};
  Drawer::Fixed fixed{};
  std::vector<at::ScalarType> dtypes{};
  std::vector<std::string> skipped{};
  Reference reference{};
  const opwright_signature* reference_signature = nullptr;  // If it is a C++ function.
  std::optional<Tolerance> tolerance{};
  uint64_t seed = 0;
  bool fake_is_placeholder = false;
  bool backward_is_placeholder = false;
  /// Runs a step, so that the text is shown if it ends the process.
  std::function<void(const std::string&, c10::function_ref<void()>)> watch = &naming_crashes;
  /// Runs a step in forward mode. The stable adapter sees that mode only if Python has begun it.
  std::function<void(c10::function_ref<void()>)> in_forward_mode = &run_in_forward_mode;
};

/// Null if the op is opwright's own.
inline std::unique_ptr<ForeignOp> find_foreign_op(const Settings& settings) {
  const DispatcherName& name = running_hub().reserve(settings.name);
  if (name.router != nullptr) return nullptr;
  if (!name.handle.hasSchema()) fail({settings.name, " is not a registered op"});
  return std::make_unique<ForeignOp>(name);
}

inline const TorchOp& find_torch_op(const std::string& name) {
  const auto* self = static_cast<const TorchOp*>(provenance_of(running_hub().reserve(name)));
  if (self == nullptr) fail({name, " was built with another release of opwright than this test"});
  return *self;
}

inline Subject subject_of(const TorchOp& self, const Settings& settings) {
  const std::string& name = settings.served_as.empty() ? settings.name : settings.served_as;
  return {self,
          self.op,
          running_hub().reserve(name).handle,
          running_hub().reserve(self.wrapped ? name_behind_wrapper(name) : name).handle,
          !settings.samples.empty(),
          settings.seed,
          settings.tolerance,
          settings.fake_is_placeholder,
          settings.backward_is_placeholder,
          settings.in_forward_mode};
}

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE::harness
OPWRIGHT_END_NAMESPACE
