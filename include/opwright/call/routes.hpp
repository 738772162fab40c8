// What happens at each of PyTorch's dispatch keys, under each of an op's names.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include <opwright/call/wrapper.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What one of an op's names does.
enum class Role : uint8_t {
  kernels,           // The op itself, or the inner op behind a wrapper.
  wrapper,           // PyTorch traces through it. See wrapper.hpp.
  unlisted_wrapper,  // The same, but not among the composite ops, which Python must all reach.
  hiding_wrapper,    // It only leaves out results, and stays in graphs without derivatives.
  traced_stand_in,   // See stand_in.hpp.
  pure_stand_in,
};

/// What a host does with a call that has reached a key.
enum class Action : uint8_t {
  kernel,             // Runs the kernel for the back end of that key.
  fake,               // Makes results with no elements.
  other_backend,      // Falls back to the CPU, or refuses the device.
  function,           // Calls the user's function for that key, and nothing else.
  composite,          // Calls the body, whose own calls PyTorch then sees.
  autograd,           // Records the call for its derivatives.
  bump_versions,      // Tells autograd what is about to be written.
  resolve_views,      // Calls the op on copies of conjugated and negated views.
  batch,              // See batching.hpp.
  refuse_randomness,  // Only a seed that is drawn outside the op can follow vmap.
  autocast,           // See autocast.hpp.
  wrapper,            // Calls the inner op.
  show_wrapper,       // Lets dispatch modes see the wrapper first.
  stand_in,           // Calls the op that it stands in for.
  keep_stand_in,      // Stays in a graph, unless that is traced for its derivatives.
};

// As Python calls them.
inline constexpr std::array kRoleNames{"kernels",        "wrapper",         "unlisted_wrapper",
                                       "hiding_wrapper", "traced_stand_in", "pure_stand_in"};
inline constexpr std::array kActionNames{
    "kernel",   "fake",          "other_backend", "function", "composite",
    "autograd", "bump_versions", "resolve_views", "batch",    "refuse_randomness",
    "autocast", "wrapper",       "show_wrapper",  "stand_in", "keep_stand_in"};

struct KeyAction {
  std::string_view key;
  Action action;
};

/// Stands for the autograd key of each back end. Unlike the alias `Autograd`, those win over
/// CompositeImplicitAutograd.
inline constexpr std::string_view kEachAutogradKey = "EachAutograd";

/// What only PyTorch's own tables can tell about an op. Without PyTorch's headers, an op has tags
/// only by name, and kernels only for back ends.
struct TorchFacts {
  bool is_random;
  bool (*is_backend)(std::string_view key) = [](std::string_view /*key*/) { return true; };

  /// Modes would pass by a function of the user's for a key that is no back end.
  bool show_wrapper(const Op& op) const {
    return shows_wrapper(op) && std::ranges::all_of(op.kernels, is_backend, &Kernel::device);
  }
};

/// Of two routes for one key, the first stays.
class RouteList {
 public:
  RouteList(const Op& op, Role role, const TorchFacts& facts) : op_(op), facts_(facts) {
    if (role == Role::traced_stand_in || role == Role::pure_stand_in) {
      add({kAnyBackend}, Action::stand_in);
      add({"Autograd"}, Action::keep_stand_in);
    } else if (role != Role::kernels) {
      add_wrapper(role);
    } else if (op.mode == Op::Mode::composite) {
      add_composite();
    } else {
      add_functions();
      op.as_is ? add_as_is() : add_kernels();
      add_autocast();
    }
  }

  const std::vector<KeyAction>& routes() const { return routes_; }

 private:
  static constexpr std::string_view kAnyBackend = "CompositeExplicitAutograd";

  void add(std::initializer_list<std::string_view> keys, Action action) {
    for (const std::string_view key : keys) {
      if (std::ranges::count(routes_, key, &KeyAction::key) == 0) routes_.push_back({key, action});
    }
  }

  void add_autocast(Action action) {
    add({"AutocastCPU", "AutocastCUDA", "AutocastMPS", "AutocastXPU", "AutocastPrivateUse1"},
        action);
  }

  void add_autocast() {
    if (!op_.autocast.empty()) add_autocast(Action::autocast);
  }

  /// vmap does not look into an op that has no batched tensor, unless it has FuncTorchVmapMode. The
  /// random numbers that are drawn inside would then be the same for all slices.
  void let_vmap_look_inside(Action action) {
    add({"FuncTorchBatchedDecomposition", "FuncTorchVmapMode", "Batched"}, action);
  }

  void add_wrapper(Role role) {
    const bool is_traced_through = role == Role::wrapper;
    add({is_traced_through ? "CompositeImplicitAutograd" : kAnyBackend}, Action::wrapper);
    let_vmap_look_inside(Action::wrapper);
    if (facts_.show_wrapper(op_)) {
      add({is_traced_through ? kEachAutogradKey : "Autograd"}, Action::show_wrapper);
      add_autocast();
    } else if (!is_traced_through) {
      add({"Autograd"}, Action::wrapper);
    }
  }

  void add_composite() {
    add({"CompositeImplicitAutograd"}, Action::composite);
    let_vmap_look_inside(Action::composite);
    add_autocast();
    // torch.func would turn autocast back on for the calls in the body.
    if (!op_.autocast.empty()) add({"FuncTorchDynamicLayerFrontMode"}, Action::composite);
    // The body must run while autocast is still on, which it is not below a tracer.
    if (!op_.as_is) add_autocast(Action::composite);
  }

  void add_functions() {
    for (const Kernel& kernel : op_.kernels) {
      if (op_.as_is || !facts_.is_backend(kernel.device)) add({kernel.device}, Action::function);
    }
  }

  /// Only what the definition asks for. Other keys stay with PyTorch's fallbacks.
  void add_as_is() {
    if (op_.mode == Op::Mode::any_device || !shows_tensors(op_)) {
      add({kAnyBackend}, Action::function);
    }
    if (op_.has_fake_rules()) add({kFakeDevice}, Action::fake);
    // The fallback would only warn of a missing second derivative.
    if (op_.has_derivative() || op_.is_derivative) add({"Autograd"}, Action::autograd);
    if (op_.vmap_rule != nullptr) add({"FuncTorchBatched"}, Action::batch);
  }

  void add_kernels() {
    // An op that only mutates leaves this key free, for a fake from Python.
    const auto is_new = [](const Param& result) { return result.same_as == kNone; };
    if (op_.has_stated_fake() || (op_.has_fake() && std::ranges::any_of(op_.results, is_new))) {
      add({kFakeDevice}, Action::fake);
    }
    for (const Kernel& kernel : op_.kernels) add({kernel.device}, Action::kernel);
    if (op_.metal != nullptr) add({"MPS"}, Action::kernel);
    add({kAnyBackend}, Action::other_backend);
    add({"Autograd"}, Action::autograd);
    add({"FuncTorchBatched", "Batched"}, Action::batch);
    if (op_.mutates()) {
      add({"ADInplaceOrView"}, Action::bump_versions);
      add({"Conjugate", "Negative"}, Action::resolve_views);
    }
    if (facts_.is_random) add({"FuncTorchVmapMode", "VmapMode"}, Action::refuse_randomness);
  }

  const Op& op_;
  const TorchFacts& facts_;
  std::vector<KeyAction> routes_;
};

OPWRIGHT_END_DETAIL
