// Macros that the other headers share.
#pragma once

#include <opwright/base/compiler.hpp>

// Its C++ library cannot write a real number before that.
#if defined(__ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__) && \
    __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__ < 130300
#error "opwright needs macOS 13.3 or later: set MACOSX_DEPLOYMENT_TARGET"
#endif

#define OPWRIGHT_VERSION_MAJOR 0
#define OPWRIGHT_VERSION_MINOR 3
#define OPWRIGHT_VERSION_PATCH 0

// Symbols are hidden so that each shared library keeps a registry of its own, and so that
// libraries built with different releases can live in one process.
#define OPWRIGHT_BEGIN_NAMESPACE \
  namespace opwright {           \
  inline namespace v1 OPWRIGHT_DETAIL_HIDDEN {
#define OPWRIGHT_END_NAMESPACE \
  }                            \
  }

// The name of an inline namespace, as in v0_2_0. What it holds may change with each release: no
// linker can then give it the code of another.
#define OPWRIGHT_DETAIL_RELEASE                                                \
  OPWRIGHT_DETAIL_RELEASE_NAME(OPWRIGHT_VERSION_MAJOR, OPWRIGHT_VERSION_MINOR, \
                               OPWRIGHT_VERSION_PATCH)
#define OPWRIGHT_DETAIL_RELEASE_NAME(...) OPWRIGHT_DETAIL_RELEASE_NAME_EXPANDED(__VA_ARGS__)
#define OPWRIGHT_DETAIL_RELEASE_NAME_EXPANDED(major, minor, patch) v##major##_##minor##_##patch

// opwright::detail, for what object files of different releases never share: the catalog, the
// engine and the hosts.
#define OPWRIGHT_BEGIN_DETAIL \
  OPWRIGHT_BEGIN_NAMESPACE    \
  namespace detail::inline OPWRIGHT_DETAIL_RELEASE {
#define OPWRIGHT_END_DETAIL \
  }                         \
  OPWRIGHT_END_NAMESPACE

#define OPWRIGHT_DETAIL_JOIN_EXPANDED(a, b) a##b
#define OPWRIGHT_DETAIL_JOIN(a, b) OPWRIGHT_DETAIL_JOIN_EXPANDED(a, b)

// Used from inside another macro, so the text is what the compiler sees after expansion.
#define OPWRIGHT_DETAIL_TEXT(...) #__VA_ARGS__
