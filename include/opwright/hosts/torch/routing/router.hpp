// What happens at each dispatch key, under each of an op's names.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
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

/// What one of an op's names does.
enum class Role : uint8_t {
  kernels,           // The op itself, or the inner op behind a wrapper.
  wrapper,           // PyTorch traces through it.
  unlisted_wrapper,  // The same, but not among the composite ops, which Python must all reach.
  hiding_wrapper,    // It only leaves out results, and stays in graphs without derivatives.
  stand_in,          // See run/stand_in.hpp.
};

/// It would pass by a function of the user's for a key that is no back end.
inline bool shows_modes_its_wrapper(const Op& op) {
  const auto is_for_backend = [](const Kernel& kernel) {
    return c10::isBackendDispatchKey(key_called(kernel.device));
  };
  return shows_wrapper(op) && std::ranges::all_of(op.kernels, is_for_backend);
}

class OpRouter final : public Router {
 public:
  using Key = c10::DispatchKey;

  OpRouter(const TorchOp& self, Role role)
      : self_(self), role_(role), is_shown_(shows_modes_its_wrapper(self.op)) {
    const Op& op = self.op;
    for (const Kernel& kernel : op.kernels) {
      const Key key = key_called(kernel.device);
      const bool is_direct = op.as_is || !c10::isBackendDispatchKey(key);
      if (is_direct && direct_kernel(key) == nullptr) direct_.emplace_back(key, &kernel);
    }
    if (op.as_is && (op.mode == Op::Mode::any_device || !shows_tensors(op))) {
      direct_.emplace_back(Key::CompositeExplicitAutograd, &op.body());
    }
  }

  /// The keys to register it for.
  std::vector<Key> keys() const {
    if (role_ == Role::stand_in) return {Key::CompositeExplicitAutograd, Key::Autograd};
    std::vector<Key> keys = role_ == Role::kernels ? kernel_keys() : wrapper_keys();
    if (role_ != Role::kernels && !is_shown_) return keys;
    // A composite body must run while autocast is still on, which it is not below a tracer.
    if (!self_.op.autocast.empty() || (self_.op.mode == Op::Mode::composite && !self_.op.as_is)) {
      for (const auto& [key, device] : kAutocastKeys) add(keys, key);
    }
    return keys;
  }

  void call(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
            Stack& stack) const override {
    // torch.compile makes a call on fake tensors before it looks into its caches.
    if (keys.has(Key::Python) || keys.has_backend(c10::BackendComponent::MetaBit)) {
      Announcement::finish();
    }
    if (role_ == Role::kernels) return call_kernels(key, handle, keys, stack);
    role_ == Role::stand_in ? call_stand_in_at(key, handle, keys, stack)
                            : call_wrapper(key, handle, keys, stack);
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
  static bool contains(const std::vector<Key>& keys, Key key) {
    return std::ranges::find(keys, key) != keys.end();
  }

  static void add(std::vector<Key>& keys, Key key) {
    if (!contains(keys, key)) keys.push_back(key);
  }

  /// vmap does not look into an op that has no batched tensor, unless it has FuncTorchVmapMode. The
  /// random numbers that are drawn inside would then be the same for all slices.
  static std::vector<Key> with_vmap_keys(std::vector<Key> keys) {
    keys.insert(keys.end(),
                {Key::FuncTorchBatchedDecomposition, Key::FuncTorchVmapMode, Key::Batched});
    return keys;
  }

  std::vector<Key> wrapper_keys() const {
    if (role_ != Role::wrapper)
      return with_vmap_keys({Key::CompositeExplicitAutograd, Key::Autograd});
    std::vector<Key> keys = with_vmap_keys({Key::CompositeImplicitAutograd});
    // That key would win over the alias `Autograd`.
    if (is_shown_) add_each_autograd_key(keys);
    return keys;
  }

  std::vector<Key> kernel_keys() const {
    const Op& op = self_.op;
    if (op.mode == Op::Mode::composite) {
      if (op.autocast.empty()) return with_vmap_keys({Key::CompositeImplicitAutograd});
      return with_vmap_keys({Key::CompositeImplicitAutograd, Key::FuncTorchDynamicLayerFrontMode});
    }
    if (op.as_is) return as_is_keys();
    std::vector<Key> keys{Key::CompositeExplicitAutograd, Key::FuncTorchBatched, Key::Batched};
    add_autograd_keys(keys);
    for (const Kernel& kernel : op.kernels) add(keys, key_called(kernel.device));
    if (op.metal != nullptr) add(keys, Key::MPS);
    // Without this key, Python can still register a fake.
    if (op.has_fake() && (op.has_stated_fake() || !self_.inner_results.empty()))
      add(keys, Key::Meta);
    for (const Key key : {Key::ADInplaceOrView, Key::Conjugate, Key::Negative}) {
      if (self_.mutates) add(keys, key);
    }
    for (const Key key : {Key::FuncTorchVmapMode, Key::VmapMode}) {
      if (self_.random) add(keys, key);
    }
    return keys;
  }

  void add_autograd_keys(std::vector<Key>& keys) const {
    if (!leaves_autograd_open(self_) || direct_kernel(Key::Autograd) != nullptr) {
      return add(keys, Key::Autograd);
    }
    add_each_autograd_key(keys);
  }

  static void add_each_autograd_key(std::vector<Key>& keys) {
    for (const Key key : c10::getRuntimeDispatchKeySet(Key::Autograd)) add(keys, key);
  }

  /// Only those that the definition asks for. The others stay with PyTorch's fallbacks.
  std::vector<Key> as_is_keys() const {
    const Op& op = self_.op;
    std::vector<Key> keys;
    for (const auto& [key, kernel] : direct_) add(keys, key);
    if (op.has_fake_rules()) add(keys, Key::Meta);
    // The fallback would only warn of a missing second derivative.
    if (op.has_derivative() || op.is_derivative) add_autograd_keys(keys);
    if (op.vmap_rule != nullptr) add(keys, Key::FuncTorchBatched);
    return keys;
  }

  /// The function that a key leads to with nothing in between, or null.
  const Kernel* direct_kernel(Key key) const {
    for (const auto& [own, kernel] : direct_) {
      if (own == key) return kernel;
    }
    return nullptr;
  }

  void call_kernels(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                    Stack& stack) const {
    if (const Kernel* kernel = direct_kernel(key)) {
      return self_.naming_errors([&] { run_unguarded(self_, *kernel, stack); });
    }
    const bool is_composite = self_.op.mode == Op::Mode::composite;
    // These keys call ops in turn, whose errors have their own names.
    switch (key) {
      case Key::ADInplaceOrView: return run_mutation(self_, handle, keys, stack);
      case Key::Batched:
      case Key::FuncTorchBatched:
        if (is_composite) break;
        return BatchedCall(self_, key, handle, stack).run();
      case Key::VmapMode:
      case Key::FuncTorchVmapMode:
        if (is_composite) break;
        self_.fail({"it is random, and cannot follow vmap's randomness"});
      case Key::Conjugate:
      case Key::Negative: return run_resolved(self_, handle, stack);
      default: break;
    }
    if (is_autograd_key(key)) return run_autograd(self_, handle, keys, stack);
    if (const auto device = self_.op.autocast.empty() ? std::nullopt : autocast_device(key)) {
      return run_autocast(self_, key, *device, handle, stack);
    }
    // vmap comes before autocast, and never reaches it through a composite op.
    if (is_composite && !self_.op.autocast.empty()) {
      for (const auto& [autocast_key, device] : kAutocastKeys) {
        if (keys.has(autocast_key)) return run_autocast(self_, autocast_key, device, handle, stack);
      }
    }
    self_.naming_errors([&] { run_function(key, keys, stack); });
  }

  /// Ends in a function of the user's.
  void run_function(Key key, c10::DispatchKeySet keys, Stack& stack) const {
    if (self_.op.mode == Op::Mode::composite) {
      run_unguarded(self_, self_.op.body(), stack);
    } else if (key == Key::CompositeExplicitAutograd) {
      run_other_backend(self_, keys, stack);
    } else {
      run_backend(self_, key, stack);
    }
  }

  /// It stays in a graph that is traced again, unless that is for its derivatives.
  void call_stand_in_at(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                        Stack& stack) const {
    if (key != Key::Autograd || Directions(self_, self_.arguments(stack)).any()) {
      return run_stand_in(self_, stack);
    }
    const ExcludeKeys below(c10::autograd_dispatch_keyset);
    handle.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
  }

  void call_wrapper(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                    Stack& stack) const {
    if (is_shown_ && is_autograd_key(key)) {
      return HiddenResults::run_autograd(self_, role_ == Role::hiding_wrapper, handle, keys, stack);
    }
    if (const auto device = autocast_device(key))
      return run_autocast(self_, key, *device, handle, stack);
    HiddenResults::run(self_, stack);
  }

  const TorchOp& self_;
  Role role_;
  bool is_shown_;  // See autograd/hidden_results.hpp.
  // The kernels of an `.as_is()` op, and any that is for a key which is no back end.
  std::vector<std::pair<Key, const Kernel*>> direct_;
};

OPWRIGHT_END_DETAIL
