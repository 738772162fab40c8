// The dispatcher's untyped containers and thread-local keys.
#pragma once

#include <ATen/core/Dict.h>
#include <ATen/core/List.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <string>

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

OPWRIGHT_END_DETAIL
