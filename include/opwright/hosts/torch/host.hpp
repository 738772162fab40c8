// The PyTorch host. A binary that includes it registers its ops in the dispatcher when it loads.
#pragma once

#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <opwright/hosts/torch/call.hpp>
#include <opwright/hosts/torch/dispatch.hpp>
#include <opwright/hosts/torch/hub_ops.hpp>
#include <opwright/hosts/torch/written_schema.hpp>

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

inline void install(const Op& op) {
  try {
    auto handler = std::make_unique<OpHandler>(op, HubOps::hub());
    HubOps::hub().bind(handler->registrations());
    Installed::local().add(handler.release());
  } catch (const c10::Error& error) {
    fail({error.msg()});
  }
}

// Weak, not inline: files that only see its declaration call it too.
// NOLINTNEXTLINE(misc-definitions-in-headers)
__attribute__((weak)) void call_declared(const opwright_signature& signature, Stack& stack) {
  const Operator& self = Installed::local().find(signature);
  while (stack.size() < self.op.arguments.size()) stack.push_back(self.default_of(stack.size()));
  call_with_hidden(self, stack);
}

OPWRIGHT_COLD inline bool start_torch_host() noexcept {
  try {
    if (const std::string mismatch = version_mismatch(); !mismatch.empty()) fail({mismatch});
    schema_reader = &read_written_schema;
    HubOps::hub().watch(&definition_errors);
    LocalCatalog()->install_with(&install);
    Registry::local().listen([] {
      const std::string errors = LocalCatalog()->update();
      HubOps::hub().report(errors);
    });
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opwright: no op is registered: %s\n", error.what());
    return false;
  }
}

inline const bool kTorchHostStarted = start_torch_host();

}  // namespace detail
OPWRIGHT_END_NAMESPACE
