// Hands ops to the hub, and remembers them for calls from C++.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/hub/extensions.hpp>
#include <opwright/hosts/torch/routing/registered_op.hpp>
#include <opwright/hosts/torch/routing/written_schema.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The ops that this binary's host has registered, by the function that each was defined from.
class Installed {
 public:
  static Installed& local() {
    static Installed& installed = *new Installed;
    return installed;
  }

  /// It lives for good, since the hub may point to it even if registering fails midway.
  RegisteredOp& keep(std::unique_ptr<RegisteredOp> op) {
    const std::lock_guard lock(mutex_);
    return *kept_.emplace_back(std::move(op));
  }

  void add(const TorchOp& self) {
    const std::lock_guard lock(mutex_);
    ops_.push_back(&self);
    const TorchOp*& known = by_signature_[self.op.signature];
    // Of several ops with one function, C++ calls the first.
    if (known == nullptr || known->name == self.name) known = &self;
  }

  const TorchOp& find(const opwright_signature& signature) {
    const std::lock_guard lock(mutex_);
    const TorchOp*& known = by_signature_[&signature];
    if (known == nullptr) known = &find_twin(signature);
    return *known;
  }

  /// Tells which build each of these ops' names leads to. It is the same in every process.
  size_t hash_of_builds() {
    const std::lock_guard lock(mutex_);
    std::map<std::string_view, Build> builds;
    for (const TorchOp* each : ops_) {
      if (is_defined_by(each->inner.name(), each->build)) builds[each->name] = each->build;
    }
    std::string text;
    for (const auto& [name, build] : builds) append(text, {name, " ", build, " "});
    return std::hash<std::string>()(text);
  }

 private:
  /// An op in a header has one signature in each file that includes it.
  const TorchOp& find_twin(const opwright_signature& signature) const {
    for (const TorchOp* each : ops_) {
      const opwright_signature& other = *each->op.signature;
      if (view(other.name) == view(signature.name) && view(other.text) == view(signature.text)) {
        return *each;
      }
    }
    fail({signature.name, " is not registered. Pass it to m.def, and see definition_errors()"});
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<RegisteredOp>> kept_;
  std::vector<const TorchOp*> ops_;
  std::map<const opwright_signature*, const TorchOp*> by_signature_;
};

inline void keep_build(const opwright_registry& registry);

/// Registers an op in PyTorch, or throws.
inline const TorchOp& register_op(const Op& op, Names names) {
  try {
    RegisteredOp& registered = Installed::local().keep(
        std::make_unique<RegisteredOp>(op, running_hub(), names, &keep_build));
    running_hub().bind(registered.take_definitions());
    return registered.self();
  } catch (const c10::Error& error) {
    fail({error.msg()});
  }
}

inline void keep_build(const opwright_registry& registry) {
  static std::mutex mutex;
  static auto& catalogs = *new std::map<Build, Catalog>;
  const std::lock_guard lock(mutex);
  const auto [kept, is_new] = catalogs.try_emplace(build_of(registry), registry);
  if (!is_new) return;
  kept->second.install_with({.read_schema = &read_written_schema,
                             .install = [](const Op& op) { register_op(op, Names::own); },
                             .claim = &claim_extensions});
  kept->second.update();
}

/// Tells PyTorch, for good, which module an op's fake is in.
inline void announce_python_module(const Op& op) {
  static auto& handles = *new std::vector<c10::RegistrationHandleRAII>;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const c10::OperatorName name = operator_name(op.full_name());
  if (op.python_module == nullptr || dispatcher.getPyStub(name)) return;
  const auto c_string = [](opwright_text text) {
    return keep(std::string(view(text)) + '\0').data;
  };
  handles.push_back(dispatcher.registerPythonModule(name, c_string(op.python_module->key),
                                                    c_string(op.python_module->value)));
}

inline void install(const Op& op) {
  Installed::local().add(register_op(op, Names::shared));
  announce_python_module(op);
}

inline constexpr Installer kTorchInstaller{&read_written_schema, &install, &offer_extension,
                                           &claim_extensions};

OPWRIGHT_END_DETAIL
