// Speaks to the Python of this process, if there is one, without linking to it.
#pragma once

#include <c10/util/Exception.h>

#include <cstddef>
#include <string>

#include <opwright/base/platform.hpp>
#include <opwright/catalog/build.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool python_is_running() {
  auto* const is_initialized = python_symbol<int()>("Py_IsInitialized");
  return is_initialized != nullptr && is_initialized() != 0;
}

/// On a thread of Python's it is a UserWarning, which TORCH_WARN is not under `torch.ops`.
OPWRIGHT_OUT_OF_LINE inline void warn_user(const std::string& text) {
  if (!python_is_running() ||
      python_symbol<void*()>("PyGILState_GetThisThreadState")() == nullptr) {
    TORCH_WARN(text);
    return;
  }
  const int state = python_symbol<int()>("PyGILState_Ensure")();
  auto* const warn = python_symbol<int(void*, const char*, std::ptrdiff_t)>("PyErr_WarnEx");
  const bool is_error = warn(*python_symbol<void*>("PyExc_UserWarning"), text.c_str(), 2) != 0;
  python_symbol<void()>("PyErr_Clear")();
  python_symbol<void(int)>("PyGILState_Release")(state);
  TORCH_CHECK(!is_error, text);
}

/// torch.compile's caches on disk know an op only by its name, so their key must show the build.
/// And a Library whose ops this one has replaced must turn to its own.
inline std::string announcement_of(Build build) {
  return concat({R"(exec("""
import sys
if "torch" in sys.modules:
    from torch.compiler import config
    config.cache_key_tag = "build )",
                 std::to_string(build), R"( " + config.cache_key_tag
if routes := sys.modules.get("opwright.hosts.torch.routes"):
    routes.notice_replacements()
""", {}))"});
}

/// The code runs once the loader has returned: in a static initialiser it could deadlock.
inline void announce_to_python(Build build) {
  if (!python_is_running()) return;
  static const std::string code = announcement_of(build);
  const auto run = [](void* /*data*/) {
    python_symbol<int(const char*)>("PyRun_SimpleString")(code.c_str());
    return 0;
  };
  python_symbol<int(int (*)(void*), void*)>("Py_AddPendingCall")(run, nullptr);
}

OPWRIGHT_END_DETAIL
