// Says which dispatch keys an op registers, and what happens at each.
#pragma once

#include <array>
#include <atomic>
#include <iterator>
#include <string>
#include <utility>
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
    if (!self_.wrapped) {
      Registration only = registration(/*inner=*/false);
      return {std::move_iterator(&only), std::move_iterator(&only + 1)};
    }
    std::array both{registration(/*inner=*/true), registration(/*inner=*/false)};
    return {std::move_iterator(both.data()), std::move_iterator(both.data() + both.size())};
  }

  OPWRIGHT_GLUE void call(Key key, const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                          Stack& stack) const override {
    if (contains(taken_over_, key)) return run_named(key, keys, stack);
    switch (key) {
      case Key::CPU:
        if (self_.cpu_function != nullptr && !self_.op.portable()) return run_aten_on_cpu(stack);
        return run_named(key, keys, stack);
      case Key::Autograd: return run_autograd(self_, handle, keys, stack);
      case Key::ADInplaceOrView: return run_mutation(self_, handle, keys, stack);
      case Key::FuncTorchBatched: return BatchedCall(self_, handle, stack).run();
      case Key::FuncTorchVmapMode:
        self_.fail({"it is random, and cannot follow vmap's randomness"});
      case Key::Conjugate:
      case Key::Negative: return run_resolved(self_, handle, stack);
      default: break;
    }
    if (self_.wrapped && is_transparent(key))
      return run_wrapper(self_, stack, /*keep_hidden=*/false);
    for (const auto& [autocast_key, device] : kAutocastKeys) {
      if (key == autocast_key) return run_autocast(self_, key, device, handle, stack);
    }
    run_named(key, keys, stack);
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

  static bool contains(const Sequence<Key>& keys, Key key) {
    for (const Key other : keys) {
      if (other == key) return true;
    }
    return false;
  }

  OPWRIGHT_COLD static void add(Sequence<Key>& keys, Key key) {
    if (!contains(keys, key)) keys.push_back(key);
  }

  /// Whether PyTorch traces through a kernel at this key.
  static bool is_transparent(Key key) {
    return key == Key::CompositeImplicitAutograd || key == Key::FuncTorchBatchedDecomposition;
  }

  OPWRIGHT_COLD Registration registration(bool inner) const {
    const Op& op = self_.op;
    Sequence<at::Tag> tags;
    for (const std::string_view tag : op.tags) tags.push_back(tag_called(tag));
    if (has_fake(op)) tags.push_back(at::Tag::pt2_compliant_tag);
    const Sequence<Key> all_keys = keys(/*is_wrapper=*/self_.wrapped && !inner);
    Registration made{inner ? inner_name(op) : op.full_name(),
                      schema_of(op, inner),
                      inner ? inner_schema_text(op) : schema_text(op),
                      op.place,
                      {std::as_const(tags).begin(), std::as_const(tags).end()},
                      {all_keys.begin(), all_keys.end()},
                      this,
                      inner};
    // TorchScript must be told to trust the schema. It then drops calls that seem to do nothing.
    if (!op.side_effects || self_.mutates) {
      made.schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
    }
    return made;
  }

  OPWRIGHT_COLD Sequence<Key> keys(bool is_wrapper) const {
    const Op& op = self_.op;
    Sequence<Key> keys;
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
      if (has_fake(op)) add(keys, Key::Meta);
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

  /// Runs a function of the user's, and puts the op's name into what that throws.
  OPWRIGHT_GLUE void run_named(Key key, c10::DispatchKeySet keys, Stack& stack) const {
    try {
      if (contains(taken_over_, key)) {
        run_unguarded(self_, *function_for(self_.op, c10::toString(key)), stack);
      } else if (is_transparent(key)) {
        run_unguarded(self_, body_of(self_.op), stack);
      } else if (key == Key::CompositeExplicitAutograd) {
        run_other_backend(self_, keys, warned_, stack);
      } else {
        run_backend(self_, key, stack);
      }
    } catch (...) {
      rethrow_named();
    }
  }

  /// What `run_named` does in the commonest case, in one stack frame. Each further frame costs
  /// about 1% of a small call from Python.
  OPWRIGHT_GLUE void run_aten_on_cpu(Stack& stack) const {
    try {
      const c10::Device device = common_device(self_, self_.arguments(stack));
      if (self_.mutates) separate_writes(self_, self_.arguments(stack));
      AtenCall(self_, *self_.cpu_function, device).run(stack);
    } catch (...) {
      rethrow_named();
    }
  }

  [[noreturn]] OPWRIGHT_COLD void rethrow_named() const {
    try {
      throw;
    } catch (const ArgumentError& error) {
      self_.fail({self_.op.arguments[error.position()].name, ": ", error.what()});
    } catch (const Error& error) {
      self_.fail({error.what()});
    } catch (c10::Error& error) {
      if (!error.msg().starts_with(self_.name)) error.add_context(concat({"in ", self_.name}));
      throw;
    }
  }

  Operator self_;
  Sequence<Key> taken_over_;  // Keys that are no back end, but have a function of the user's.
  mutable std::atomic<bool> warned_ = false;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
