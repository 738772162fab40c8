// Runs every check on every call, and collects what they find.
#pragma once

#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/testing/draw.hpp>
#include <opwright/testing/fake_check.hpp>
#include <opwright/testing/gradient_check.hpp>
#include <opwright/testing/memory_checks.hpp>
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

inline constexpr std::array<std::string_view, 12> kChecks{
    "bounds",   "unwritten", "schema",    "version", "fake",    "layout",
    "gradient", "dtype",     "reference", "device",  "threads", "slices"};

inline void require_check(std::string_view check) {
  if (std::ranges::count(kChecks, check) > 0) return;
  std::string names;
  for (const std::string_view name : kChecks) append_item(names, {name});
  fail({check, " is none of the checks ", names});
}

struct Settings {
  std::string name;
  std::vector<Stack> samples{};
  Drawer::Fixed fixed{};
  std::vector<at::ScalarType> dtypes{};
  std::vector<std::string> skipped{};
  Reference reference{};
  const opwright_signature* reference_signature = nullptr;  // If it is a C++ function.
  std::optional<Tolerance> tolerance{};
  uint64_t seed = 0;
};

/// Null if the op is opwright's own.
inline std::unique_ptr<ForeignOp> find_foreign_op(const Settings& settings) {
  const DispatcherName& name = running_hub().reserve(settings.name);
  if (name.router != nullptr) return nullptr;
  if (!name.handle.hasSchema()) fail({settings.name, " is not a registered op"});
  return std::make_unique<ForeignOp>(name,
                                     settings.samples.empty() ? Stack() : settings.samples[0]);
}

inline const TorchOp& find_torch_op(const std::string& name) {
  const auto* self = static_cast<const TorchOp*>(origin_of(running_hub().reserve(name)));
  if (self == nullptr) fail({name, " was built with another release of opwright than this test"});
  return *self;
}

class Runner {
 public:
  explicit Runner(const Settings& settings)
      : settings_(settings),
        foreign_(find_foreign_op(settings)),
        self_(foreign_ ? foreign_->self() : find_torch_op(settings.name)),
        subject_{self_, self_.op, settings.seed, settings.tolerance, foreign_ != nullptr} {}

  testing::Report run() {
    const c10::InferenceMode inference(false);
    const at::NoGradGuard no_gradients;
    std::atomic<int>& harnesses = subject_.self.findings.harnesses;
    ++harnesses;
    const auto leave = c10::make_scope_exit([&] { --harnesses; });
    if (settings_.reference_signature != nullptr) {
      require_same_types(subject_, *settings_.reference_signature);
    }
    const std::vector<Stack> all = calls();
    // A kernel that writes out of bounds must not get at unguarded memory.
    std::vector<const Stack*> accepted;
    for (const Stack& arguments : all) {
      if (accepts(arguments)) accepted.push_back(&arguments);
    }
    if (accepted.empty() && report_.failures.empty()) {
      subject_.self.fail({settings_.dtypes.empty() || !all.empty() || !subject_.op.portable()
                              ? "there is no input to check it with. Give one with .sample(...), "
                                "or in Python as args"
                              : "it has no CPU kernel for the dtypes that were asked for"});
    }
    if (!report_.failures.empty()) return report_;
    for (const Stack* arguments : accepted) check_all(*arguments);
    return report_;
  }

 private:
  /// One kernel for each set of dtypes that the CPU takes.
  std::vector<const Kernel*> variants() const {
    std::vector<const Kernel*> variants;
    for (const Kernel& kernel : subject_.op.kernels) {
      if (kernel.portable() == nullptr || kernel.device != kCpu.name) continue;
      const auto same = [&](const Kernel* k) { return subject_.op.take_same_inputs(*k, kernel); };
      const bool wanted =
          settings_.dtypes.empty() ||
          std::ranges::count(settings_.dtypes, kScalarTypes.to_host(kernel.element_type())) > 0;
      if (wanted && std::ranges::none_of(variants, same)) variants.push_back(&kernel);
    }
    return variants;
  }

  static bool are_alike(opwright_dtype a, opwright_dtype b) {
    return is_floating(a) == is_floating(b) && is_complex(a) == is_complex(b);
  }

  std::vector<Stack> calls() const {
    const Op& op = subject_.op;
    for (const auto& [name, value] : settings_.fixed) {
      if (find_param(op.arguments, name) != kNone || op.symbols.find(name) != kNone) continue;
      subject_.self.fail({name, " is given a value, but names no argument and no dimension"});
    }
    std::vector<Stack> calls;
    if (settings_.samples.empty()) {
      Drawer drawer(subject_, settings_.fixed);
      for (const Kernel* kernel : variants()) {
        for (Stack& arguments : drawer.draw(*kernel)) calls.push_back(std::move(arguments));
      }
    }
    for (const Stack& given : settings_.samples) {
      const Stack sample = completed(given);
      calls.push_back(sample);
      if (const Kernel* own = subject_.kernel_for(sample, kAnyDevice)) {
        for (const Kernel* kernel : variants()) {
          if (op.take_same_inputs(*kernel, *own)) continue;
          if (!subject_.all_tensors(*kernel, *own, &are_alike)) continue;
          calls.push_back(subject_.converted(sample, *kernel));
        }
      } else {
        for (const auto dtype : settings_.dtypes)
          calls.push_back(subject_.converted(sample, dtype));
      }
    }
    return calls;
  }

  /// A sample with the defaults, checked against the schema.
  Stack completed(Stack sample) const {
    const TorchOp& self = subject_.self;
    const std::vector<Param>& params = self.op.arguments;
    if (sample.size() > params.size()) {
      self.fail({"a sample has ", sample.size(), " arguments, but the op has ", params.size()});
    }
    while (sample.size() < params.size()) {
      const auto fixed = settings_.fixed.find(params[sample.size()].name);
      sample.push_back(fixed != settings_.fixed.end() ? fixed->second
                                                      : self.default_of(sample.size()));
    }
    for (size_t i = 0; i < params.size(); ++i) {
      const TypeCode type = params[i].type;
      if (type.required().is(OPWRIGHT_KIND_REAL) && sample[i].isInt()) {
        sample[i] = static_cast<double>(sample[i].toInt());
      }
      if (foreign_ || sample[i].type()->isSubtypeOf(*item_type(type))) continue;
      self.fail({"a sample has ", sample[i].type()->str(), " for ", params[i].name, ", which is ",
                 type_text(type)});
    }
    if (foreign_) return subject_.copied(sample);  // It may have no kernel for the CPU.
    sample = subject_.moved_to(sample, at::kCPU);
    subject_.reseed(sample);
    draw_seeds(self, sample.data());
    return sample;
  }

  /// The least and the greatest number of elements.
  std::pair<int64_t, int64_t> tensor_sizes(const Stack& arguments) const {
    std::pair<int64_t, int64_t> range{1, 0};
    for (const auto& [param, tensor] : GivenTensors(subject_.self, arguments.data())) {
      range = {std::min(range.first, tensor.numel()), std::max(range.second, tensor.numel())};
    }
    return range;
  }

  bool has_portable_cpu_kernel() const {
    return subject_.op.portable() && subject_.op.function_for(kCpu.name) == nullptr;
  }

  /// Makes the first call. An op may refuse a drawn size of zero, as a maximum would.
  bool accepts(const Stack& arguments) {
    if (foreign_) return attempt("schema", arguments, [&] { subject_.run(arguments); });
    const bool guarded = has_portable_cpu_kernel();
    return attempt(guarded ? "bounds" : "schema", arguments, [&] {
      try {
        guarded ? check_bounds(subject_, arguments) : check_schema(subject_, arguments);
      } catch (const Error& error) {
        if (!settings_.samples.empty() || !has_zero_size(arguments)) throw;
        throw Skip{concat({"the op refuses a size of 0: ", error.what()})};
      }
    });
  }

  bool has_zero_size(const Stack& arguments) const {
    return tensor_sizes(arguments).first == 0 ||
           std::ranges::any_of(arguments,
                               [](const IValue& v) { return v.isInt() && v.toInt() == 0; });
  }

  void check_all(const Stack& arguments) {
    const auto run = [&](std::string_view name, void (*check)(const Subject&, const Stack&)) {
      return attempt(name, arguments, [&] { check(subject_, arguments); });
    };
    // With unwritten memory in its results, the op would fail other checks by chance.
    if (has_portable_cpu_kernel() && !run("unwritten", check_unwritten)) return;
    if (has_portable_cpu_kernel() || foreign_) run("schema", check_schema);
    if (subject_.op.mutates()) run("version", check_version);
    // These call the op many times, and a large drawn call shows them nothing new.
    constexpr int64_t kSmall = 8192;
    if (!settings_.samples.empty() || tensor_sizes(arguments).second <= kSmall) {
      run("fake", check_fake);
      run("layout", check_layout);
      run("gradient", check_gradient);
    }
    run("dtype", check_dtype);
    run("threads", check_threads);
    const Op& op = subject_.op;
    if (op.portable() && !op.broadcasts() && !op.draws() && op.first_list == kNone)
      run("slices", check_slices);
    if (foreign_) return compare_with_reference(arguments, common_device(self_, arguments.data()));
    compare_with_reference(arguments, at::kCPU);
    for (const c10::DeviceType type : {at::kCUDA, at::kMPS}) {
      attempt("device", arguments, [&] {
        const c10::Device device = usable_device(subject_, arguments, type);
        compare_with_reference(arguments, device);
        check_device(subject_, arguments, device);
      });
    }
  }

  void compare_with_reference(const Stack& arguments, c10::Device device) {
    if (!settings_.reference) return;
    attempt("reference", arguments,
            [&] { check_reference(subject_, settings_.reference, arguments, device); });
  }

  /// Runs a check unless it has failed before. Returns whether nothing speaks against the call.
  bool attempt(std::string_view check, const Stack& arguments, c10::function_ref<void()> body) {
    const auto has_failed = [&](const testing::Failure& failure) { return failure.check == check; };
    if (std::ranges::any_of(report_.failures, has_failed)) return false;
    if (std::ranges::count(settings_.skipped, check) > 0) {
      add_once(report_.skipped, concat({check, ": turned off"}));
      return true;
    }
    std::string message;
    try {
      body();
      return true;
    } catch (const Skip& skip) {
      add_once(report_.skipped, concat({check, ": ", skip.what()}));
      return false;
    } catch (const Fault& fault) {
      message = fault.what();
    } catch (const c10::Error& error) {
      message = concat({"the call throws: ", error.what_without_backtrace()});
    } catch (const std::exception& error) {
      message = concat({"the call throws: ", error.what()});
    }
    report_.failures.push_back(
        {std::string(check),
         concat({subject_.self.name, " fails the ", check, " check: ", message, "\n  inputs  ",
                 subject_.text(arguments), "\n  seed    ", std::to_string(settings_.seed)})});
    return false;
  }

  const Settings& settings_;
  std::unique_ptr<ForeignOp> foreign_;
  const TorchOp& self_;
  Subject subject_;
  testing::Report report_;
};

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE::harness
OPWRIGHT_END_NAMESPACE
