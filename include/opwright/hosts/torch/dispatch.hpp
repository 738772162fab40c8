// Says which dispatch keys an op registers, and what happens at each.
#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include <opwright/hosts/torch/autocast.hpp>
#include <opwright/hosts/torch/autograd.hpp>
#include <opwright/hosts/torch/backend.hpp>
#include <opwright/hosts/torch/vmap.hpp>
#include <opwright/hosts/torch/wrapper.hpp>
#include <opwright/registry/query.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class OpHandler final : public Handler {
 public:
  using Key = c10::DispatchKey;

  OPWRIGHT_COLD OpHandler(const Op& op, Hub& hub) : self_(op, hub) {
    for (const Kernel& kernel : op.kernels) {
      const Key key = key_called(kernel.device);
      if (!c10::isBackendDispatchKey(key)) taken_over_.push_back(key);
    }
  }

  const Operator& self() const { return self_; }

  /// The inner op, if there is one, and the public op.
  OPWRIGHT_COLD std::vector<Registration> registrations() const {
    const Op& op = self_.op;
    for (const Param& result : op.results) {
      if (result.hidden && !op.written_schema.empty()) fail({".schema() cannot hide a result"});
    }
    const size_t most = self_.anchored ? kMostArguments - 1 : kMostArguments;
    if (op.arguments.size() > most) {
      fail({"it has ", op.arguments.size(), " arguments, but PyTorch takes at most ", most});
    }
    std::vector<at::Tag> tags;
    tags.reserve(op.tags.size() + 1);
    for (const std::string_view tag : op.tags) tags.push_back(tag_called(tag));
    if (has_fake(op)) tags.push_back(at::Tag::pt2_compliant_tag);

    const c10::FunctionSchema schema = public_schema(op);
    std::vector<Registration> all;
    if (self_.wrapped) {
      all.push_back({inner_name(op), inner_schema(op, schema), inner_schema_text(op), op.place,
                     tags, keys(), this, /*inner=*/true});
    }
    all.push_back({self_.name, schema, schema_text(op), op.place, tags,
                   self_.wrapped ? transparent_keys() : keys(), this, /*inner=*/false});
    // TorchScript must be told to trust the schema. It then drops calls that seem to do nothing.
    for (Registration& each : all) {
      if (op.side_effects && !self_.mutates) continue;
      each.schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
    }
    return all;
  }

  void call(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
            Stack& stack) const override {
    if (!taken_over_.empty() && run_taken_over(key, stack)) return;
    switch (key) {
      case Key::CPU: return named([&] { run_backend(self_, key, stack); });
      case Key::Autograd: return run_autograd(self_, handle, keys, stack);
      case Key::ADInplaceOrView: return run_mutation(self_, handle, keys, stack);
      case Key::FuncTorchBatched: return BatchedCall(self_, handle, stack).run();
      case Key::FuncTorchVmapMode:
        self_.fail({"it is random, and cannot follow vmap's randomness"});
      case Key::Conjugate:
      case Key::Negative: return run_resolved(self_, handle, stack);
      case Key::CompositeExplicitAutograd:
        return named([&] { run_other_backend(self_, keys, warned_, stack); });
      case Key::CompositeImplicitAutograd:
      case Key::FuncTorchBatchedDecomposition:
        if (self_.wrapped) return run_wrapper(self_, stack, /*keep_hidden=*/false);
        return named([&] { run_unguarded(self_, body_of(self_.op), stack); });
      default: break;
    }
    for (const auto& [autocast_key, device] : kAutocastKeys) {
      if (key == autocast_key) return run_autocast(self_, key, device, handle, stack);
    }
    named([&] { run_backend(self_, key, stack); });
  }

  OPWRIGHT_COLD IValue describe() const override {
    const OpInfo info = info_of(self_.op);
    c10::impl::GenericDict fields(c10::StringType::get(), c10::AnyType::get());
    const auto add = [&](const char* key, const IValue& value) { fields.insert(key, value); };
    add("schema", info.schema);
    add("devices", string_list(info.devices));
    add("dtypes", string_list(info.dtypes));
    add("place", info.place);
    add("doc", info.doc);
    return fields;
  }

  const Operator* internals(int release) const override {
    return release == kRelease ? &self_ : nullptr;
  }

 private:
  static constexpr size_t kMostArguments = 64;  // The dispatcher keeps one bit for each.

  static std::vector<Key> transparent_keys() {
    return {Key::CompositeImplicitAutograd, Key::FuncTorchBatchedDecomposition};
  }

  OPWRIGHT_COLD std::vector<Key> keys() const {
    const Op& op = self_.op;
    std::vector<Key> keys;
    const auto add = [&](Key key) {
      if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
    };
    if (op.mode == Op::Mode::composite) {
      keys = transparent_keys();
    } else {
      keys = {Key::CompositeExplicitAutograd, Key::Autograd, Key::FuncTorchBatched};
      for (const Kernel& kernel : op.kernels) add(key_called(kernel.device));
      if (op.metal != nullptr) add(Key::MPS);
      // Without this key, Python can still register a fake.
      if (has_fake(op)) add(Key::Meta);
      for (const Key key : {Key::ADInplaceOrView, Key::Conjugate, Key::Negative}) {
        if (self_.mutates) add(key);
      }
      for (const std::string_view tag : op.tags) {
        if (tag_called(tag) == at::Tag::nondeterministic_seeded) add(Key::FuncTorchVmapMode);
      }
    }
    for (const auto& [key, device] : kAutocastKeys) {
      if (!op.autocast.empty()) add(key);
    }
    return keys;
  }

  /// Runs the user's own function for a key that is no back end, if there is one.
  OPWRIGHT_COLD bool run_taken_over(Key key, Stack& stack) const {
    if (std::find(taken_over_.begin(), taken_over_.end(), key) == taken_over_.end()) return false;
    named([&] { run_unguarded(self_, *function_for(self_.op, c10::toString(key)), stack); });
    return true;
  }

  /// Puts the op's name into what `step` throws.
  template <class Step>
  void named(const Step& step) const {
    try {
      step();
    } catch (...) {
      rethrow_named();
    }
  }

  [[noreturn]] OPWRIGHT_COLD void rethrow_named() const {
    try {
      throw;
    } catch (const Error& error) {
      self_.fail({error.what()});
    } catch (c10::Error& error) {
      if (!error.msg().starts_with(self_.name)) error.add_context(concat({"in ", self_.name}));
      throw;
    }
  }

  Operator self_;
  std::vector<Key> taken_over_;
  mutable std::atomic<bool> warned_ = false;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
