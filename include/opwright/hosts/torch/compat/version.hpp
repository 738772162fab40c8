// Which PyTorch this binary is for.
//
// This folder has all that differs between the supported versions of PyTorch, and all use of its
// private interfaces.
#pragma once

#include <torch/csrc/stable/c/shim.h>
#include <torch/version.h>

#include <cstdint>
#include <string>

#include <opwright/base/error.hpp>

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 10
#error "opwright needs PyTorch 2.10 or later"
#endif

OPWRIGHT_BEGIN_DETAIL

/// Tools can look for this text in a library before they load it.
OPWRIGHT_DETAIL_KEPT inline constexpr const char* kBuiltFor =
    "opwright torch host for PyTorch " C10_STRINGIZE(TORCH_VERSION_MAJOR) "." C10_STRINGIZE(
        TORCH_VERSION_MINOR) ".";

/// Why this binary cannot use the PyTorch that is running, or nothing.
inline std::string version_mismatch() {
  const uint64_t running = aoti_torch_abi_version();
  const uint64_t major = running >> 56U;
  const uint64_t minor = (running >> 48U) & 0xFFU;
  if (major == TORCH_VERSION_MAJOR && minor == TORCH_VERSION_MINOR) return {};
  return concat({"this library was built for PyTorch ", TORCH_VERSION_MAJOR, ".",
                 TORCH_VERSION_MINOR, ", but PyTorch ", major, ".", minor,
                 " is running. Rebuild it"});
}

OPWRIGHT_END_DETAIL
