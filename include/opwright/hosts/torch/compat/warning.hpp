// Warns in the way that the caller can filter.
#pragma once

#include <c10/util/Exception.h>

#include <cstddef>
#include <string>

#include <opwright/hosts/torch/compat/announcement.hpp>

OPWRIGHT_BEGIN_DETAIL

/// On a thread of Python's it is a UserWarning, which TORCH_WARN is not under `torch.ops`.
OPWRIGHT_OUT_OF_LINE inline void warn_user(const std::string& text) {
  if (!is_thread_of_python()) {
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

OPWRIGHT_END_DETAIL
