// Macros that the other headers share.
#pragma once

#if __cplusplus < 202002L
#error "opwright needs C++20: pass -std=c++20"
#endif

// Its C++ library cannot write a real number before that.
#if defined(__ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__) && \
    __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__ < 130300
#error "opwright needs macOS 13.3 or later: set MACOSX_DEPLOYMENT_TARGET"
#endif

#define OPWRIGHT_VERSION_MAJOR 0
#define OPWRIGHT_VERSION_MINOR 1
#define OPWRIGHT_VERSION_PATCH 3

// Symbols are hidden so that each shared library keeps a registry of its own, and so that
// libraries built with different releases can live in one process.
#define OPWRIGHT_BEGIN_NAMESPACE \
  namespace opwright {           \
  inline namespace v1 __attribute__((visibility("hidden"))) {
#define OPWRIGHT_END_NAMESPACE \
  }                            \
  }

// For types that users keep in their own classes or catch from another library.
#define OPWRIGHT_VISIBLE __attribute__((visibility("default")))

// For code with many callers that runs once per definition, or only for an error.
#define OPWRIGHT_OUT_OF_LINE __attribute__((cold, noinline))

// The name of an inline namespace, as in v0_1_3. What it holds may change with each release: no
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

/// Marks a function or lambda that runs on both the CPU and the GPU.
#ifdef __CUDACC__
#define OPWRIGHT_HD __host__ __device__
#else
#define OPWRIGHT_HD
#endif

// Runs one statement in device code, and another on the host.
#ifndef OPWRIGHT_DETAIL_ON_DEVICE
#ifdef __CUDA_ARCH__
#define OPWRIGHT_DETAIL_ON_DEVICE(device, host) device
#else
#define OPWRIGHT_DETAIL_ON_DEVICE(device, host) host
#endif
#endif

// One call that is left in a loop keeps all of it scalar. So arithmetic is always inlined.
#define OPWRIGHT_DETAIL_INLINE __attribute__((always_inline)) inline

// For a function between a flattened one and the user's code. Clang flattens one level at a time,
// and GCC stops at a function that is always inlined.
#ifdef __clang__
#define OPWRIGHT_DETAIL_FLAT __attribute__((always_inline, flatten)) inline
#else
#define OPWRIGHT_DETAIL_FLAT inline
#endif

// Stands before a loop whose iterations do not depend on each other. Clang has no such hint
// that does not warn where a loop stays scalar, and compares the addresses at run time instead.
#if defined(__clang__) || defined(__CUDA_ARCH__)
#define OPWRIGHT_DETAIL_INDEPENDENT
#else
#define OPWRIGHT_DETAIL_INDEPENDENT _Pragma("GCC ivdep")
#endif

// Stands before a short loop that GCC would unroll before it could vectorise it.
#if defined(__clang__) || defined(__CUDA_ARCH__)
#define OPWRIGHT_DETAIL_ROLLED
#elif defined(__NVCC__)  // It passes the pragma on, but warns that it does not know it.
#define OPWRIGHT_DETAIL_ROLLED                                                           \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 1") \
      _Pragma("nv_diagnostic pop")
#else
#define OPWRIGHT_DETAIL_ROLLED _Pragma("GCC unroll 1")
#endif

// nvcc ignores [[maybe_unused]] on the members that the macros declare.
#ifdef __NVCC__
#define OPWRIGHT_DETAIL_BEGIN_UNUSED _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 177")
#define OPWRIGHT_DETAIL_END_UNUSED _Pragma("nv_diagnostic pop")
#else
#define OPWRIGHT_DETAIL_BEGIN_UNUSED
#define OPWRIGHT_DETAIL_END_UNUSED
#endif

#define OPWRIGHT_DETAIL_JOIN_EXPANDED(a, b) a##b
#define OPWRIGHT_DETAIL_JOIN(a, b) OPWRIGHT_DETAIL_JOIN_EXPANDED(a, b)

// Used from inside another macro, so the text is what the compiler sees after expansion.
#define OPWRIGHT_DETAIL_TEXT(...) #__VA_ARGS__
