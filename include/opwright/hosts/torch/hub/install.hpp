// Hands ops to the hub, and remembers them for calls from C++.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/hub/router.hpp>
#include <opwright/hosts/torch/hub/written_schema.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The ops that this binary's host has registered, by the function that each was defined from.
class Installed {
 public:
  static Installed& local() {
    static Installed& installed = *new Installed;
    return installed;
  }

  void add(std::unique_ptr<OpRouter> router) {
    const std::lock_guard lock(mutex_);
    const TorchOp& self = routers_.emplace_back(std::move(router))->self();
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

 private:
  /// An op in a header has one signature in each file that includes it.
  const TorchOp& find_twin(const opwright_signature& signature) const {
    for (const auto& router : routers_) {
      const opwright_signature& other = *router->self().op.signature;
      if (view(other.name) == view(signature.name) && view(other.text) == view(signature.text)) {
        return router->self();
      }
    }
    fail({signature.name, " is not registered. Pass it to m.def, and see definition_errors()"});
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<OpRouter>> routers_;
  std::map<const opwright_signature*, const TorchOp*> by_signature_;
};

/// Registers an op in PyTorch, or throws.
inline void install(const Op& op) {
  try {
    Hub& hub = running_hub();
    auto router = std::make_unique<OpRouter>(op, hub);
    hub.bind(router->registrations());
    Installed::local().add(std::move(router));
  } catch (const c10::Error& error) {
    fail({error.msg()});
  }
}

inline constexpr Installer kTorchInstaller{&read_written_schema, &install};

OPWRIGHT_END_DETAIL
