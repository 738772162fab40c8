// The PyTorch host. A binary that includes it registers its ops in the dispatcher when it loads.
#pragma once

#include <cstdio>
#include <exception>
#include <string>

#include <opwright/hosts/torch/api/caller.hpp>
#include <opwright/hosts/torch/compat/announcement.hpp>
#include <opwright/hosts/torch/compat/version.hpp>
#include <opwright/hosts/torch/routing/hub_ops.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

// NOLINTNEXTLINE(misc-definitions-in-headers)
OPWRIGHT_DETAIL_SHARED_DEFINITION void call_declared(const opwright_signature& signature,
                                                     Stack& stack) {
  const TorchOp& self = Installed::local().find(signature);
  const size_t count = stack.size();
  const bool has_extra =
      count > self.op.arguments.size() ||
      (count > 0 && count - 1 != self.op.out_dtype &&
       (self.op.arguments[count - 1].position == kNone || self.op.arguments[count - 1].is_seed));
  if (has_extra) self.fail({"it takes no out_dtype"});
  while (stack.size() < self.op.arguments.size()) stack.emplace_back(self.default_of(stack.size()));
  call_with_hidden(self, stack);
}

// Never inlined: of two releases in one binary, the linker keeps the host of one.
OPWRIGHT_OUT_OF_LINE inline bool start_torch_host() noexcept {
  try {
    if (const std::string mismatch = version_mismatch(); !mismatch.empty()) fail({mismatch});
    HubOps::start();
    running_hub().watch(&definition_errors);
    LocalCatalog()->install_with(kTorchInstaller);
    Registry::local().listen([] {
      const std::string errors = LocalCatalog()->update(/*more_will_come=*/!kBlocksAreCounted);
      running_hub().report(errors);
    });
    // Its own build counts too, since it may only add kernels to the ops of another.
    static const Build build = build_of(Registry::local().exported());
    Announcement::start([] { return concat({build, ",", Installed::local().hash_of_builds()}); });
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opwright: no op is registered: %s\n", error.what());
    return false;
  }
}

inline const bool kTorchHostStarted = start_torch_host();

}  // namespace detail
OPWRIGHT_END_NAMESPACE
