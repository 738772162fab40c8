// The dispatcher's untyped containers and thread-local keys.
#pragma once

#include <ATen/core/Dict.h>
#include <ATen/core/List.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <optional>
#include <string>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

using AnyList = c10::impl::GenericList;
using AnyDict = c10::impl::GenericDict;

/// While it lives, this thread's calls skip some keys.
using ExcludeKeys = c10::impl::ExcludeDispatchKeyGuard;

/// While it lives, it replaces the keys that this thread includes and excludes.
using ForceKeys = c10::impl::ForceDispatchKeyGuard;

/// While it lives, this thread's calls skip autocast, and count writes in version counters.
class KernelKeys {
 public:
  KernelKeys() {
    c10::impl::LocalDispatchKeySet keys = before_;
    keys.excluded_ =
        (keys.excluded_ | c10::autocast_dispatch_keyset).remove(c10::DispatchKey::ADInplaceOrView);
    c10::impl::_force_tls_local_dispatch_key_set(keys);
  }
  KernelKeys(const KernelKeys&) = delete;
  KernelKeys& operator=(const KernelKeys&) = delete;
  ~KernelKeys() { c10::impl::_force_tls_local_dispatch_key_set(before_); }

 private:
  c10::impl::LocalDispatchKeySet before_ = c10::impl::tls_local_dispatch_key_set();
};

inline std::string namespace_of(const torch::Library& library) {
  const std::string name = library._resolve("op").name;
  return name.substr(0, name.find(':'));
}

/// A module's name, and advice for those who have not imported it.
using PythonModule = std::optional<std::pair<const char*, const char*>>;

// PyTorch has no getters for these two. An explicit instantiation may name a private member, and
// the unnamed namespace gives each file its own.
namespace {

const PythonModule& python_module_of(const torch::Library& library);
const c10::impl::OperatorEntry& entry_of(const c10::OperatorHandle& handle);

template <auto Module, auto Definition>
struct PrivateMembers {
  [[maybe_unused]] friend const PythonModule& python_module_of(const torch::Library& library) {
    return library.*Module;
  }
  [[maybe_unused]] friend const c10::impl::OperatorEntry& entry_of(
      const c10::OperatorHandle& handle) {
    return (handle.*Definition)->op;
  }
};

template struct PrivateMembers<&torch::Library::python_module_, &c10::OperatorHandle::operatorDef_>;

}  // namespace

/// What is registered for exactly this key, which may be an alias. Null if nothing is.
inline const c10::KernelFunction* kernel_at(const c10::OperatorHandle& handle,
                                            c10::DispatchKey key) {
  const c10::impl::OperatorEntry& entry = entry_of(handle);
  return entry.hasKernelForDispatchKey(key) ? &entry.kernelForDispatchKey(key) : nullptr;
}

OPWRIGHT_END_DETAIL
