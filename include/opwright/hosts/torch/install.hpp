// Hands ops to the hub, and remembers them for calls from C++.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include <opwright/base/index.hpp>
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
    const Operator& self = handler->self();
    const Operator* known = by_signature_.find(key_of(*self.op.signature));
    // Of several ops with one function, C++ calls the first.
    if (known == nullptr || known->name == self.name) {
      by_signature_.set(key_of(*self.op.signature), &self);
    }
  }

  const Operator& find(const opwright_signature& signature) {
    const std::lock_guard lock(mutex_);
    if (const Operator* known = by_signature_.find(key_of(signature))) return *known;
    const Operator& twin = find_twin(signature);
    by_signature_.set(key_of(signature), &twin);
    return twin;
  }

 private:
  static uintptr_t key_of(const opwright_signature& signature) {
    return reinterpret_cast<uintptr_t>(&signature);
  }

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
  Sequence<const OpHandler*> handlers_;
  Index<uintptr_t, const Operator> by_signature_;
};

/// Registers an op in PyTorch, or throws.
OPWRIGHT_COLD inline void install(const Op& op) {
  try {
    Hub& hub = running_hub();
    auto handler = std::make_unique<OpHandler>(op, hub);
    hub.bind(handler->registrations());
    Installed::local().add(handler.release());
  } catch (const c10::Error& error) {
    fail({error.msg()});
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
