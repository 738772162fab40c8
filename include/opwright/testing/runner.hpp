// Runs every check on every call, and collects what they find.
#pragma once

#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/testing/device_checks.hpp>
#include <opwright/testing/fake_check.hpp>
#include <opwright/testing/memory_checks.hpp>
#include <opwright/testing/settings.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

class Runner {
 public:
  explicit Runner(const Settings& settings)
      : settings_(settings),
        foreign_(find_foreign_op(settings)),
        subject_(subject_of(foreign_ ? foreign_->self() : find_torch_op(settings.name), settings)) {
  }

  testing::Report run() {
    const c10::InferenceMode inference(false);
    const at::NoGradGuard no_gradients;
    const ThreadCount one_thread(1);  // A race is to fail the threads check, and no other.
    std::atomic<int>& harnesses = subject_.self.findings.harnesses;
    ++harnesses;
    const auto leave = c10::make_scope_exit([&] { --harnesses; });
    require_fitting_settings();
    settings_.samples.empty() ? draw_calls() : take_samples();
    if (calls_.empty() && report_.failures.empty()) {
      subject_.self.fail({settings_.dtypes.empty() || !variants().empty() || !subject_.op.portable()
                              ? "there is no input to check it with. Give one with .sample(...), "
                                "or in Python as args"
                              : "it has no kernel for the dtypes that were asked for"});
    }
    for (Trial& call : std::exchange(calls_, {})) {
      if (stays_in_bounds(call)) calls_.push_back(std::move(call));
    }
    // A kernel that leaves its bounds must not get at unguarded memory.
    if (overruns_) return report_;
    for (const Trial& call : calls_) check_all(call);
    return report_;
  }

 private:
  /// A call to check.
  struct Trial {
    enum class Kind : uint8_t {
      small,      // A sample as it was given, or a drawn call.
      empty,      // It has a drawn size of 0, which an op may refuse, as a maximum would.
      converted,  // A sample in another dtype, which an op may refuse too.
      large,      // Too large for the checks that call the op many times.
      slow,       // Only for the threads check.
    };

    Stack arguments;
    Kind kind = Kind::small;
    std::vector<Stack> guarded{};  // The call on each device where it has run under guard.
  };

  using Kind = Trial::Kind;
  using CheckFunction = void (*)(const Subject&, const Stack&);

  static constexpr int kMostStreamChecks = 3;

  // Of one call, in seconds of CPU time.
  static constexpr double kInstant = 0.002;
  static constexpr double kQuick = 0.05;
  static constexpr double kSlow = 0.4;

  void require_fitting_settings() const {
    const Op& op = subject_.op;
    if (settings_.reference_signature != nullptr) {
      require_same_types(subject_, *settings_.reference_signature);
    }
    for (const auto& [name, value] : settings_.fixed) {
      if (find_param(op.arguments, name) != kNone || op.symbols.find(name) != kNone) continue;
      subject_.self.fail({name, " is given a value, but names no argument and no dimension"});
    }
  }

  static std::optional<c10::Device> current_gpu() {
    const DeviceInfo gpu(at::kCUDA);
    if (!gpu.available()) return std::nullopt;
    return c10::Device(at::kCUDA, static_cast<c10::DeviceIndex>(gpu.current()));
  }

  /// Where inputs are drawn: on the CPU, unless the op has kernels only for a GPU that is there.
  c10::Device home() const {
    return subject_.has_portable_kernel(kCpu) ? at::kCPU : current_gpu().value_or(at::kCPU);
  }

  /// One kernel for each set of dtypes that it takes there.
  std::vector<const Kernel*> variants() const {
    const std::string_view device = home().is_cpu() ? kCpu.name : kCuda.name;
    std::vector<const Kernel*> variants;
    for (const Kernel& kernel : subject_.op.kernels) {
      if (kernel.portable() == nullptr || kernel.device != device) continue;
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

  Stack at_home(const Stack& drawn) const {
    return home().is_cpu() ? drawn : subject_.moved_to(drawn, home());
  }

  void draw_calls() {
    Drawer drawer(subject_, settings_.fixed);
    // A race shows in any dtype, so only the first is worth slow calls.
    double patience = kSlow;
    for (const Kernel* kernel : variants()) {
      for (const Stack& arguments : drawer.draw(*kernel)) {
        add({at_home(arguments), has_zero_size(arguments) ? Kind::empty : Kind::small});
      }
      if (!climb(drawer, *kernel, drawer.large_tensors(), patience) && patience == kSlow) {
        note("threads", "the op is slow, so its largest call may be too small for several threads");
      }
      climb(drawer, *kernel, drawer.long_rows(), kQuick);
      patience = kQuick;
    }
  }

  /// Adds the largest call that is quick, and the largest that is not. Returns false if one took
  /// longer than `patience` before the top.
  bool climb(const Drawer& drawer, const Kernel& kernel, const Drawer::Ladder& ladder,
             double patience) {
    std::optional<Trial> quick;
    std::optional<Trial> slow;
    double seconds = 0;
    size_t done = 0;
    while (done < ladder.size() && seconds <= patience) {
      done = std::min(done + (seconds < kInstant ? 3 : 1), ladder.size());
      std::optional<Stack> arguments = drawer.draw(kernel, ladder[done - 1]);
      if (!arguments) continue;
      arguments = at_home(*arguments);
      const std::clock_t start = std::clock();
      if (!admits({*arguments, Kind::large})) break;
      seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      seconds <= kQuick ? quick = {*arguments, Kind::large} : slow = {*arguments, Kind::slow};
    }
    if (quick) calls_.push_back(*quick);
    if (slow) calls_.push_back(*slow);
    return done == ladder.size() || seconds <= patience;
  }

  void take_samples() {
    const Op& op = subject_.op;
    for (const Stack& given : settings_.samples) {
      const Stack sample = completed(given);
      if (!add({sample})) continue;
      if (const Kernel* own = subject_.kernel_for(sample, kAnyDevice)) {
        for (const Kernel* kernel : variants()) {
          if (op.take_same_inputs(*kernel, *own)) continue;
          if (!subject_.all_tensors(*kernel, *own, &are_alike)) continue;
          add({subject_.converted(sample, *kernel), Kind::converted});
        }
      } else {
        for (const at::ScalarType dtype : settings_.dtypes) {
          add({subject_.converted(sample, dtype), Kind::converted});
        }
      }
    }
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
    subject_.reseed(sample);
    draw_seeds(self, sample.data());
    return sample;
  }

  bool has_zero_size(const Stack& arguments) const {
    const auto is_empty = [](const ParamTensor& each) { return each.tensor.numel() == 0; };
    const auto is_zero = [&](const Param& param) {
      const IValue& value = arguments[param.index];
      return subject_.op.symbols.find(param.name) != kNone && value.isInt() && value.toInt() == 0;
    };
    return std::ranges::any_of(GivenTensors(subject_.self, arguments.data()), is_empty) ||
           std::ranges::any_of(subject_.op.arguments, is_zero);
  }

  bool add(const Trial& call) {
    if (!admits(call)) return false;
    calls_.push_back(call);
    return true;
  }

  /// Makes the first call.
  bool admits(const Trial& call) {
    std::optional<std::string> reason;
    if (!guards(call, [&] { reason = refusal(subject_, call.arguments); })) return false;
    if (!reason) return true;
    if (call.kind == Kind::empty) {
      note("bounds", "the op refuses a size of 0: " + *reason);
    } else if (call.kind == Kind::converted) {
      note("dtype", concat({"the op refuses ", subject_.text(call.arguments), ": ", *reason}));
    } else {
      blame("call", call.arguments, "the call throws: " + *reason);
    }
    return false;
  }

  /// The call on the device that it will be compared with, if a portable kernel would run there.
  std::optional<Stack> counterpart_of(const Stack& arguments) const {
    const bool is_on_cpu = subject_.device_of(arguments).is_cpu();
    if (is_on_cpu && is_skipped("device")) return std::nullopt;
    const std::optional<c10::Device> other = is_on_cpu ? current_gpu() : at::kCPU;
    if (!other || !subject_.has_portable_kernel(is_on_cpu ? kCuda : kCpu)) return std::nullopt;
    Stack moved = subject_.moved_to(arguments, *other);
    // A call without tensors has no device.
    if (subject_.device_of(moved) != *other) return std::nullopt;
    return moved;
  }

  /// Checks each portable kernel that the call will reach, and fills in `call.guarded`.
  bool stays_in_bounds(Trial& call) {
    if (call.kind == Kind::slow || is_device_lost_) return true;
    if (subject_.can_guard(call.arguments)) call.guarded.push_back(call.arguments);
    if (const std::optional<Stack> other = counterpart_of(call.arguments)) {
      // If that kernel refuses the call, the device check says so.
      const auto admit = [&] {
        if (!refusal(subject_, *other)) call.guarded.push_back(*other);
      };
      if (!guards({*other, call.kind}, admit)) return false;
    }
    return std::ranges::all_of(call.guarded, [&](const Stack& arguments) {
      return is_turned_off("bounds") ||
             guards({arguments, call.kind}, [&] { check_bounds(subject_, arguments); });
    });
  }

  /// Runs a step that may find an overrun. Returns whether the call can be checked further.
  bool guards(const Trial& call, c10::function_ref<void()> step) {
    if (is_device_lost_) return false;
    const bool is_guarded = subject_.can_guard(call.arguments);
    const char* check = is_guarded ? "bounds" : "call";
    std::optional<std::string> fault = fault_in(check, call.arguments, step);
    if (!fault) return true;
    if (call.kind == Kind::empty) {
      *fault += ". If the op takes no size of 0, refuse it with ctx.check";
    } else {
      overruns_ = is_guarded;
    }
    blame(check, call.arguments, *fault);
    return false;
  }

  /// If not, other checks would fail by chance, or a debug build would repeat itself in each.
  bool gives_defined_results(const Trial& call) {
    const auto run = [&](std::string_view name, CheckFunction check) {
      return attempt(name, call.arguments, [&] { check(subject_, call.arguments); });
    };
    if (!run("unwritten", check_unwritten)) return false;
    // These two show on the CPU what would go wrong on a GPU.
    if (!subject_.device_of(call.arguments).is_cpu()) return true;
    return run("rows", check_rows) && (call.kind != Kind::small || run("loops", check_loops));
  }

  void check_all(const Trial& call) {
    const Op& op = subject_.op;
    const Stack& arguments = call.arguments;
    const auto run = [&](std::string_view name, CheckFunction check) {
      return attempt(name, arguments, [&] { check(subject_, arguments); });
    };
    const auto compare = [&](std::string_view name, CheckFunction check) {
      attempt(name, arguments,
              [&] { unless_random(arguments, [&] { check(subject_, arguments); }); });
    };
    // With unwritten memory in its results, the op would fail other checks by chance.
    if (call.kind == Kind::slow) {
      if (!has_failed("unwritten") && !has_failed("rows")) compare("threads", check_threads);
      return;
    }
    for (const Stack& each : call.guarded) {
      if (!gives_defined_results({each, call.kind})) return;
    }
    const bool follows_schema = run("schema", check_schema);
    if (op.mutates()) run("version", check_version);
    if (call.kind != Kind::large) run("fake", check_fake);
    if (!follows_schema) {
      for (const char* check : {"layout", "gradient"}) note(check, "the op fails the schema check");
    } else if (call.kind != Kind::large) {
      compare("layout", check_layout);
      if (call.kind != Kind::converted) run("gradient", check_gradient);
    }
    compare("dtype", check_dtype);
    if (subject_.device_of(arguments).is_cpu()) compare("threads", check_threads);
    if (op.portable() && !op.broadcasts() && !op.draws() && op.first_list == kNone) {
      compare("slices", check_slices);
    }
    compare_with_reference(arguments, subject_.device_of(arguments));
    check_devices(call);
  }

  /// Compares a call on a GPU with the CPU, and one on the CPU with each GPU.
  void check_devices(const Trial& call) {
    const Stack& arguments = call.arguments;
    const c10::Device own = subject_.device_of(arguments);
    const auto compare = [&](c10::Device device) {
      unless_random(arguments, [&] { check_device(subject_, arguments, device); });
    };
    if (!own.is_cpu()) {
      attempt("device", arguments, [&] {
        usable_device(subject_, arguments, at::kCPU);
        compare(own);
      });
      return try_side_stream(call);
    }
    for (const c10::DeviceType type : {at::kCUDA, at::kMPS}) {
      std::optional<Trial> moved;
      const bool agrees = attempt("device", arguments, [&] {
        const c10::Device device = usable_device(subject_, arguments, type);
        moved = {subject_.moved_to(arguments, device), call.kind};
        compare_with_reference(arguments, device);
        compare(device);
      });
      if (!agrees || !moved || call.kind != Kind::small) continue;
      // Another kernel runs there, which may mind strides or the stream.
      attempt("layout", moved->arguments, [&] {
        unless_random(moved->arguments, [&] { check_layout(subject_, moved->arguments); });
      });
      try_side_stream(*moved);
    }
  }

  /// It is slow, so it takes the first calls that have some elements.
  void try_side_stream(const Trial& call) {
    if (!subject_.device_of(call.arguments).is_cuda() || call.kind != Kind::small) return;
    if (stream_checks_++ >= kMostStreamChecks) return;
    attempt("stream", call.arguments, [&] { check_stream(subject_, call.arguments); });
  }

  void compare_with_reference(const Stack& arguments, c10::Device device) {
    if (!settings_.reference) return;
    attempt("reference", arguments,
            [&] { check_reference(subject_, settings_.reference, arguments, device); });
  }

  /// Which element gets which of a generator's numbers may depend on the layout, for one.
  void unless_random(const Stack& arguments, c10::function_ref<void()> comparison) const {
    try {
      comparison();
    } catch (const Fault&) {
      if (is_lost(subject_.device_of(arguments)) || !subject_.is_random(arguments)) throw;
      throw Skip{"the op is random, and draws other numbers"};
    }
  }

  /// Runs a check unless it has failed before. Returns whether nothing speaks against the call.
  bool attempt(std::string_view check, const Stack& arguments, c10::function_ref<void()> step) {
    if (has_failed(check) || is_device_lost_) return false;
    if (is_turned_off(check)) return true;
    const std::optional<std::string> fault = fault_in(check, arguments, step);
    if (fault) blame(check, arguments, *fault);
    return !fault;
  }

  std::optional<std::string> fault_in(std::string_view check, const Stack& arguments,
                                      c10::function_ref<void()> step) {
    std::optional<std::string> fault;
    const std::string what = concat(
        {"the check of ", subject_.self.name, " (", check, "), with ", subject_.text(arguments)});
    settings_.watch(what, [&] {
      try {
        step();
      } catch (const Skip& skip) {
        note(check, skip.what());
      } catch (const Fault& found) {
        fault = found.what();
      } catch (const std::exception& error) {
        fault = "the call throws: " + message_of(error);
      }
    });
    if (fault && !is_device_lost_ && has_lost_a_gpu(arguments)) {
      is_device_lost_ = true;
      *fault += "\n  The GPU fails in all further work of this process, so no other check was made";
    }
    return fault;
  }

  /// A call on the CPU may have been moved to the current GPU.
  bool has_lost_a_gpu(const Stack& arguments) const {
    const c10::Device own = subject_.device_of(arguments);
    return is_lost(own.is_cpu() ? current_gpu().value_or(own) : own);
  }

  bool has_failed(std::string_view check) const {
    return std::ranges::count(report_.failures, check, &testing::Failure::check) > 0;
  }

  bool is_skipped(std::string_view check) const {
    return std::ranges::count(settings_.skipped, check) > 0;
  }

  /// If so, the report says it.
  bool is_turned_off(std::string_view check) {
    const bool is_off = is_skipped(check);
    if (is_off) note(check, "turned off");
    return is_off;
  }

  void note(std::string_view check, std::string_view reason) {
    add_once(report_.skipped, concat({check, ": ", reason}));
  }

  void blame(std::string_view check, const Stack& arguments, std::string_view fault) {
    if (has_failed(check)) return;
    report_.failures.push_back(
        {std::string(check),
         concat({subject_.self.name, " fails the ", check, " check: ", fault, "\n  inputs  ",
                 subject_.text(arguments), "\n  seed    ", std::to_string(settings_.seed)})});
  }

  const Settings& settings_;
  std::unique_ptr<ForeignOp> foreign_;
  Subject subject_;
  std::vector<Trial> calls_;
  bool overruns_ = false;
  bool is_device_lost_ = false;
  int stream_checks_ = 0;
  testing::Report report_;
};

}  // namespace harness
OPWRIGHT_END_DETAIL
