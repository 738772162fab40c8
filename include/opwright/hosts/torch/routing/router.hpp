// Takes the action that call/routes.hpp has planned for each dispatch key.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/hosts/torch/autograd/autograd.hpp>
#include <opwright/hosts/torch/autograd/hidden_results.hpp>
#include <opwright/hosts/torch/run/backend.hpp>
#include <opwright/hosts/torch/run/stand_in.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>
#include <opwright/hosts/torch/transforms/autocast.hpp>
#include <opwright/hosts/torch/transforms/vmap.hpp>

OPWRIGHT_BEGIN_DETAIL

class OpRouter final : public Router {
 public:
  using Key = c10::DispatchKey;

  OpRouter(const TorchOp& self, const Registration& registration)
      : self_(self), role_(registration.role) {
    for (const auto& [key, action] : registration.routes) {
      if (key == kEachAutogradKey || (action == Action::autograd && leaves_autograd_open(self))) {
        for (const Key each : c10::getRuntimeDispatchKeySet(Key::Autograd)) add(each, action);
      } else {
        add(key_called(key), action);
      }
    }
  }

  /// The keys to register it for.
  const std::vector<Key>& keys() const { return keys_; }

  void call(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
            Stack& stack) const override {
    // torch.compile makes a call on fake tensors before it looks into its caches.
    if (keys.has(Key::Python) || keys.has_backend(c10::BackendComponent::MetaBit)) {
      Announcement::finish();
    }
    const Action action = actions_[static_cast<size_t>(key)];
    // These actions call ops in turn, whose errors have their own names.
    switch (action) {
      case Action::autograd: return run_autograd(self_, handle, keys, stack);
      case Action::bump_versions: return run_mutation(self_, handle, keys, stack);
      case Action::resolve_views: return run_resolved(self_, handle, stack);
      case Action::batch: return BatchedCall(self_, key, handle, stack).run();
      case Action::autocast: return run_autocast(self_, key, *autocast_device(key), handle, stack);
      case Action::wrapper: return HiddenResults::run(self_, stack);
      case Action::show_wrapper:
        return HiddenResults::run_autograd(self_, role_ == Role::hiding_wrapper, handle, keys,
                                           stack);
      case Action::stand_in: return run_stand_in(self_, stack);
      case Action::keep_stand_in: return keep_stand_in(handle, keys, stack);
      case Action::composite: return run_composite(handle, keys, stack);
      default: self_.naming_errors([&] { run_last(action, key, keys, stack); });
    }
  }

  IValue describe() const override {
    const OpInfo info = info_of(self_.op);
    AnyDict fields(c10::StringType::get(), c10::AnyType::get());
    const auto add = [&](const char* key, const IValue& value) { fields.insert(key, value); };
    add("schema", info.schema);
    add("devices", string_list(info.devices));
    add("dtypes", string_list(info.dtypes));
    add("place", info.place);
    add("doc", info.doc);
    return fields;
  }

  const Provenance* internals(int release) const override {
    return release == kRelease ? &self_ : nullptr;
  }

 private:
  void add(Key key, Action action) {
    if (std::ranges::count(keys_, key) > 0) return;
    keys_.push_back(key);
    actions_[static_cast<size_t>(key)] = action;
    if (action == Action::function) functions_.emplace_back(key, &function_for(key));
  }

  const Kernel& function_for(Key key) const {
    const auto found = std::ranges::find(self_.op.kernels, key, key_of);
    return found != self_.op.kernels.end() ? *found : self_.op.body();
  }

  /// The actions that end a call.
  void run_last(Action action, Key key, c10::DispatchKeySet keys, Stack& stack) const {
    switch (action) {
      case Action::function:
        return run_unguarded(
            self_, *std::ranges::find(functions_, key, &KeyedFunction::first)->second, stack);
      case Action::other_backend: return run_other_backend(self_, keys, stack);
      case Action::refuse_randomness: refuse_randomness();
      default: return run_backend(self_, key, stack);
    }
  }

  void run_composite(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                     Stack& stack) const {
    // The keys of torch.func come before those of autocast.
    for (const auto& [key, device] : kAutocastKeys) {
      if (self_.op.autocast.empty() || !keys.has(key)) continue;
      return run_autocast(self_, key, device, handle, stack);
    }
    self_.naming_errors([&] { run_unguarded(self_, self_.op.body(), stack); });
  }

  void keep_stand_in(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                     Stack& stack) const {
    if (Directions(self_, self_.arguments(stack)).any()) return run_stand_in(self_, stack);
    const ExcludeKeys below(c10::autograd_dispatch_keyset);
    handle.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
  }

  using KeyedFunction = std::pair<Key, const Kernel*>;

  const TorchOp& self_;
  Role role_;
  std::vector<Key> keys_;
  std::array<Action, static_cast<size_t>(Key::EndOfAliasKeys) + 1> actions_{};
  std::vector<KeyedFunction> functions_;
};

OPWRIGHT_END_DETAIL
