// Says which dispatch keys an op registers, and what happens at each.
#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/hosts/torch/autograd/autograd.hpp>
#include <opwright/hosts/torch/run/backend.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>
#include <opwright/hosts/torch/transforms/autocast.hpp>
#include <opwright/hosts/torch/transforms/vmap.hpp>

OPWRIGHT_BEGIN_DETAIL

class OpRouter final : public Router {
 public:
  using Key = c10::DispatchKey;

  OpRouter(const Op& op, Hub& hub) : self_(op, hub) {
    for (const Kernel& kernel : op.kernels) {
      const Key key = key_called(kernel.device);
      if (!c10::isBackendDispatchKey(key)) taken_over_.push_back(key);
    }
  }

  const TorchOp& self() const { return self_; }

  /// The inner op, if there is one, and the public op.
  std::vector<Registration> registrations() const {
    const Op& op = self_.op;
    for (const Param& result : op.results) {
      if (result.hidden && !op.written_schema.empty()) fail({".schema() cannot hide a result"});
    }
    const size_t most = self_.anchored ? kMostArguments - 1 : kMostArguments;
    if (op.arguments.size() > most) {
      fail({"it has ", op.arguments.size(), " arguments, but PyTorch takes at most ", most});
    }
    std::vector<Registration> all;
    if (self_.wrapped) all.push_back(registration(/*inner=*/true));
    all.push_back(registration(/*inner=*/false));
    return all;
  }

  void call(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
            Stack& stack) const override {
    // These keys call ops in turn, whose errors have their own names.
    if (!contains(taken_over_, key)) {
      switch (key) {
        case Key::Autograd: return run_autograd(self_, handle, keys, stack);
        case Key::ADInplaceOrView: return run_mutation(self_, handle, keys, stack);
        case Key::FuncTorchBatched: return BatchedCall(self_, handle, stack).run();
        case Key::FuncTorchVmapMode:
          self_.fail({"it is random, and cannot follow vmap's randomness"});
        case Key::Conjugate:
        case Key::Negative: return run_resolved(self_, handle, stack);
        case Key::CPU: break;
        default:
          if (self_.wrapped && is_transparent(key)) {
            return run_wrapper(self_, stack, /*keep_hidden=*/false);
          }
          if (const auto device = autocast_device(key)) {
            return run_autocast(self_, key, *device, handle, stack);
          }
      }
    }
    self_.naming_errors([&] { run_function(key, keys, stack); });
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

  const TorchOp* internals(int release) const override {
    return release == kRelease ? &self_ : nullptr;
  }

 private:
  static constexpr size_t kMostArguments = 64;  // The dispatcher keeps one bit for each.

  static bool contains(const std::vector<Key>& keys, Key key) {
    return std::ranges::find(keys, key) != keys.end();
  }

  static void add(std::vector<Key>& keys, Key key) {
    if (!contains(keys, key)) keys.push_back(key);
  }

  /// Whether PyTorch traces through a kernel at this key.
  static bool is_transparent(Key key) {
    return key == Key::CompositeImplicitAutograd || key == Key::FuncTorchBatchedDecomposition;
  }

  Registration registration(bool inner) const {
    const Op& op = self_.op;
    std::vector<at::Tag> tags;
    for (const std::string_view tag : op.tags) tags.push_back(tag_called(tag));
    if (op.has_fake()) tags.push_back(at::Tag::pt2_compliant_tag);
    Registration made{inner ? inner_name(op) : op.full_name(),
                      schema_of(op, inner),
                      inner ? inner_schema_text(op) : schema_text(op),
                      op.place,
                      std::move(tags),
                      keys(/*is_wrapper=*/self_.wrapped && !inner),
                      this,
                      inner};
    // TorchScript must be told to trust the schema. It then drops calls that seem to do nothing.
    if (!op.side_effects || self_.mutates) {
      made.schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
    }
    return made;
  }

  std::vector<Key> keys(bool is_wrapper) const {
    const Op& op = self_.op;
    std::vector<Key> keys;
    if (is_wrapper || op.mode == Op::Mode::composite) {
      add(keys, Key::CompositeImplicitAutograd);
      add(keys, Key::FuncTorchBatchedDecomposition);
    } else {
      add(keys, Key::CompositeExplicitAutograd);
      add(keys, Key::Autograd);
      add(keys, Key::FuncTorchBatched);
      for (const Kernel& kernel : op.kernels) add(keys, key_called(kernel.device));
      if (op.metal != nullptr) add(keys, Key::MPS);
      // Without this key, Python can still register a fake.
      if (op.has_fake()) add(keys, Key::Meta);
      for (const Key key : {Key::ADInplaceOrView, Key::Conjugate, Key::Negative}) {
        if (self_.mutates) add(keys, key);
      }
      for (const std::string_view tag : op.tags) {
        if (tag_called(tag) == at::Tag::nondeterministic_seeded) add(keys, Key::FuncTorchVmapMode);
      }
    }
    for (const auto& [key, device] : kAutocastKeys) {
      if (!is_wrapper && !op.autocast.empty()) add(keys, key);
    }
    return keys;
  }

  /// Ends in a function of the user's.
  void run_function(Key key, c10::DispatchKeySet keys, Stack& stack) const {
    if (contains(taken_over_, key)) {
      run_unguarded(self_, *self_.op.function_for(c10::toString(key)), stack);
    } else if (is_transparent(key)) {
      run_unguarded(self_, self_.op.body(), stack);
    } else if (key == Key::CompositeExplicitAutograd) {
      run_other_backend(self_, keys, warned_, stack);
    } else {
      run_backend(self_, key, stack);
    }
  }

  TorchOp self_;
  std::vector<Key> taken_over_;  // Keys that are no back end, but have a function of the user's.
  mutable std::atomic<bool> warned_ = false;
};

OPWRIGHT_END_DETAIL
