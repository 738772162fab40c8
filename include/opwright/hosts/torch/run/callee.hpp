// Calls another op through the dispatcher.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/call/wrapper.hpp>
#include <opwright/catalog/build.hpp>
#include <opwright/catalog/schema.hpp>
#include <opwright/hosts/torch/hub/hub.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The text that tells one inner op from another.
inline std::string inner_schema_text(const Op& op) {
  return needs_wrapper(op) ? concat({schema_text(op), inner_results_text(op)}) : schema_text(op);
}

/// Under a public name, the latest definition wins. A build that has lost one keeps its ops under
/// names of its own.
enum class Names : uint8_t { shared, own };

/// For `Names::own`, "demo::add" becomes something like "demo__123::add".
inline std::string name_for(const opwright_registry& registry, Names names, std::string name) {
  if (names == Names::shared) return name;
  return name.insert(name.find(':'), "__" + std::to_string(build_of(registry)));
}

/// An op by one of its names, as long as that keeps the schema that it had here.
class Callee {
 public:
  Callee() = default;
  Callee(Hub& hub, const std::string& name, const std::string& schema)
      : name_(&hub.reserve(name)), fingerprint_(fingerprint_of(schema)) {}

  /// For an op that opwright has not registered.
  explicit Callee(const DispatcherName& name) : name_(&name), fingerprint_(name.fingerprint) {}

  bool exists() const { return name_ != nullptr; }
  const DispatcherName& name() const { return *name_; }

  const c10::OperatorHandle& handle() const {
    if (name_->fingerprint != fingerprint_) {
      fail({name_->handle.operator_name().name, " is not registered with the schema it had here"});
    }
    return name_->handle;
  }

  void call(Stack& stack) const { handle().callBoxed(stack); }

 private:
  const DispatcherName* name_ = nullptr;
  size_t fingerprint_ = 0;
};

/// The part of a TorchOp that says where its code comes from.
struct Provenance {
  const opwright_registry& registry;
  Build build;
};

/// That of a name's present definition. Null if it has none, or one of another release.
inline const Provenance* provenance_of(const DispatcherName& name) {
  const Router* router = name.router.load(std::memory_order_acquire);
  return router != nullptr ? router->internals(kRelease) : nullptr;
}

inline bool is_defined_by(const DispatcherName& name, Build build) {
  const Provenance* provenance = provenance_of(name);
  return provenance != nullptr && provenance->build == build;
}

/// Registers all of a library's ops under the names of its build, unless they are.
using KeepBuild = void (*)(const opwright_registry& registry);

/// A backward, a jvp or a vmap rule. It always runs the code of the build that it was bound in.
class RuleCallee {
 public:
  /// `rule` may be null. With `inner`, it gives hidden results too.
  RuleCallee(Hub& hub, const Op* rule, Names names, KeepBuild keep, bool inner)
      : rule_(rule), keep_(keep) {
    if (rule == nullptr) return;
    const std::string name = inner ? inner_name(*rule) : rule->full_name();
    const std::string schema = inner ? inner_schema_text(*rule) : schema_text(*rule);
    usual_ = {hub, name_for(*rule->registry, names, name), schema};
    own_ = {hub, name_for(*rule->registry, Names::own, name), schema};
    build_ = build_of(*rule->registry);
  }

  void call(Stack& stack) const {
    if (is_usual()) {
      const Stack arguments = stack;
      usual_.call(stack);
      // Another thread may have replaced it just before the call.
      if (is_usual() || rule_->mutates()) return;
      stack = arguments;
    }
    keep_(*rule_->registry);
    own_.call(stack);
  }

 private:
  bool is_usual() const { return is_defined_by(usual_.name(), build_); }

  const Op* rule_;
  KeepBuild keep_;
  Callee usual_;
  Callee own_;
  Build build_ = 0;
};

OPWRIGHT_END_DETAIL
