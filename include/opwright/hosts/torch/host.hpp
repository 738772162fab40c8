// The PyTorch host. A binary that includes it registers its ops in the dispatcher when it loads.
#pragma once

#include <cstdio>
#include <exception>
#include <string>

#include <opwright/hosts/torch/call.hpp>
#include <opwright/hosts/torch/hub_ops.hpp>
#include <opwright/hosts/torch/written_schema.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

// Weak, not inline: files that only see its declaration call it too.
// NOLINTNEXTLINE(misc-definitions-in-headers)
__attribute__((weak)) void call_declared(const opwright_signature& signature, Stack& stack) {
  const Operator& self = Installed::local().find(signature);
  while (stack.size() < self.op.arguments.size()) push(stack, self.default_of(stack.size()));
  call_with_hidden(self, stack);
}

OPWRIGHT_COLD inline bool start_torch_host() noexcept {
  try {
    if (const std::string mismatch = version_mismatch(); !mismatch.empty()) fail({mismatch});
    schema_reader = &read_written_schema;
    HubOps::start();
    running_hub().watch(&definition_errors);
    LocalCatalog()->install_with(&install);
    Registry::local().listen([] {
      const std::string errors = LocalCatalog()->update();
      running_hub().report(errors);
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
