// Hands ops to the hub, and remembers them for calls from C++.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <opwright/hosts/torch/dispatch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The ops that this binary's host has registered, by the function that each was defined from.
class Installed {
 public:
  OPWRIGHT_COLD static Installed& local() {
    static Installed& installed = *new Installed;
    return installed;
  }

  OPWRIGHT_COLD void add(const OpHandler* handler) {
    const std::lock_guard lock(mutex_);
    handlers_.push_back(handler);
    const Operator*& known = by_signature_[handler->self().op.signature];
    // Of several ops with one function, C++ calls the first.
    if (known == nullptr || known->name == handler->self().name) known = &handler->self();
  }

  const Operator& find(const opwright_signature& signature) {
    const std::lock_guard lock(mutex_);
    const Operator*& known = by_signature_[&signature];
    if (known == nullptr) known = &find_twin(signature);
    return *known;
  }

 private:
  /// An op in a header has one signature in each file that includes it.
  OPWRIGHT_COLD const Operator& find_twin(const opwright_signature& signature) const {
    for (const OpHandler* handler : handlers_) {
      const opwright_signature& other = *handler->self().op.signature;
      if (view(other.name) == view(signature.name) && view(other.text) == view(signature.text)) {
        return handler->self();
      }
    }
    fail({signature.name, " is not registered. Pass it to m.def, and see definition_errors()"});
  }

  std::mutex mutex_;
  std::vector<const OpHandler*> handlers_;
  std::map<const opwright_signature*, const Operator*> by_signature_;
};

/// Registers an op in PyTorch, or throws.
OPWRIGHT_COLD inline void install(const Op& op) {
  try {
    static Hub& hub = running_hub();
    auto handler = std::make_unique<OpHandler>(op, hub);
    hub.bind(handler->registrations());
    Installed::local().add(handler.release());
  } catch (const c10::Error& error) {
    fail({error.msg()});
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
