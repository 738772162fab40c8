// All that compilers spell differently. No other header uses an extension of GCC, Clang or MSVC.
#pragma once

#include <cstdint>

#if (defined(_MSVC_LANG) ? _MSVC_LANG : __cplusplus) < 202002L
#error "opwright needs C++20: pass -std=c++20"
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#define OPWRIGHT_DETAIL_MSVC
#if _MSVC_TRADITIONAL
#error "opwright needs the standard preprocessor: pass /Zc:preprocessor"
#endif
#include <intrin.h>

#include <atomic>
#include <cmath>
#endif

// GPUs. HIP is compiled by Clang, and counts as the device `cuda`, as it does in PyTorch.

#if defined(__CUDACC__) || defined(__HIP__)
#define OPWRIGHT_DETAIL_GPU_COMPILER
/// Marks a function or lambda that runs on both the CPU and the GPU.
#define OPWRIGHT_HD __host__ __device__
#else
#define OPWRIGHT_HD
#endif

// A file is compiled once for the CPU, and once for each GPU.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define OPWRIGHT_DETAIL_DEVICE_PASS
#endif

#ifdef __HIP__
#include <hip/hip_runtime.h>  // Unlike nvcc, Clang does not include it by itself.
// The lanes of a wavefront run in step, so only their loads and stores need an order.
#define OPWRIGHT_DETAIL_SYNC_WAVEFRONT()                 \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"); \
  __builtin_amdgcn_wave_barrier();                       \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront")
#endif

// Runs one statement in device code, and another on the host.
#ifndef OPWRIGHT_DETAIL_ON_DEVICE
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
#define OPWRIGHT_DETAIL_ON_DEVICE(device, host) device
#else
#define OPWRIGHT_DETAIL_ON_DEVICE(device, host) host
#endif
#endif

// Symbols. A DLL exports only what is marked, and compares exception types by name.

#ifdef _WIN32
#define OPWRIGHT_DETAIL_HIDDEN
#define OPWRIGHT_VISIBLE
#define OPWRIGHT_DETAIL_EXPORT extern "C" __declspec(dllexport)
#else
#define OPWRIGHT_DETAIL_HIDDEN __attribute__((visibility("hidden")))
// For types that users keep in their own classes or catch from another library.
#define OPWRIGHT_VISIBLE __attribute__((visibility("default")))
// For a function that a host looks up by name. It is compiled even if it is inline.
#define OPWRIGHT_DETAIL_EXPORT extern "C" OPWRIGHT_VISIBLE __attribute__((used))
#endif

#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_DETAIL_KEPT __declspec(dllexport)
#define OPWRIGHT_DETAIL_SHARED_DEFINITION __declspec(dllexport) inline
#else
// For text that tools look for in a binary.
#define OPWRIGHT_DETAIL_KEPT __attribute__((used))
// Like `inline`, for a function that is also called from files that see only its declaration.
#define OPWRIGHT_DETAIL_SHARED_DEFINITION __attribute__((weak))
#endif

// Declares a function that runs at load time, before any static initialiser of the binary if
// OPWRIGHT_DETAIL_RUNS_FIRST is true, and else before the later ones of its file. Mach-O orders
// constructors by priority only within a file.
#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_DETAIL_EARLY(name)                                    \
  static void name();                                                  \
  static const bool OPWRIGHT_DETAIL_JOIN(name, _ran) = (name(), true); \
  static void name()
#else
#define OPWRIGHT_DETAIL_EARLY(name) __attribute__((constructor(200))) static void name()
#endif
#if defined(OPWRIGHT_DETAIL_MSVC) || defined(__APPLE__)
#define OPWRIGHT_DETAIL_RUNS_FIRST false
#else
#define OPWRIGHT_DETAIL_RUNS_FIRST true
#endif

// Inlining. One call that is left in a loop keeps all of it scalar, so arithmetic is always
// inlined.

#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_DETAIL_COLD
#define OPWRIGHT_DETAIL_NO_INLINE __declspec(noinline)
#define OPWRIGHT_DETAIL_INLINE __forceinline
#define OPWRIGHT_DETAIL_FLATTEN
#define OPWRIGHT_DETAIL_ASKED_ONCE
#else
#define OPWRIGHT_DETAIL_COLD __attribute__((cold))
#define OPWRIGHT_DETAIL_NO_INLINE [[gnu::noinline]]
#define OPWRIGHT_DETAIL_INLINE __attribute__((always_inline)) inline
#define OPWRIGHT_DETAIL_FLATTEN [[gnu::flatten]]
#define OPWRIGHT_DETAIL_ASKED_ONCE [[gnu::const, gnu::noinline]]
#endif

// For code with many callers that runs once per definition, or only for an error.
#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_OUT_OF_LINE __declspec(noinline)
#else
#define OPWRIGHT_OUT_OF_LINE __attribute__((cold, noinline))
#endif

// For a lambda (THIN) or a function (FLAT) between a flattened one and the user's code. Clang
// flattens one level at a time, and GCC stops at a function that is always inlined.
#ifdef __clang__
#define OPWRIGHT_DETAIL_THIN __attribute__((always_inline, flatten))
#else
#define OPWRIGHT_DETAIL_THIN
#endif
#define OPWRIGHT_DETAIL_FLAT OPWRIGHT_DETAIL_THIN inline

// Loops.

// A function for another instruction set than the file's. MSVC has no such thing, and GCC for
// Windows does not align the stack for wide vectors.
#if defined(__x86_64__) && !defined(_WIN32) && !defined(__HIP_DEVICE_COMPILE__)
#define OPWRIGHT_DETAIL_TARGET(features) [[gnu::flatten, gnu::target(features)]]
#define OPWRIGHT_DETAIL_CPU_HAS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))
#endif

// INDEPENDENT stands before a loop whose iterations do not depend on each other, and ROLLED before
// a short one that GCC would unroll before it could vectorise it. Clang has no hint that does not
// warn where a loop stays scalar, and compares the addresses at run time instead.
#if defined(__clang__) || defined(OPWRIGHT_DETAIL_DEVICE_PASS)
#define OPWRIGHT_DETAIL_INDEPENDENT
#define OPWRIGHT_DETAIL_ROLLED
#elif defined(OPWRIGHT_DETAIL_MSVC)
#define OPWRIGHT_DETAIL_INDEPENDENT __pragma(loop(ivdep))
#define OPWRIGHT_DETAIL_ROLLED
#elif defined(__NVCC__)  // It passes the second on, but warns that it does not know it.
#define OPWRIGHT_DETAIL_INDEPENDENT _Pragma("GCC ivdep")
#define OPWRIGHT_DETAIL_ROLLED                                                           \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 1") \
      _Pragma("nv_diagnostic pop")
#else
#define OPWRIGHT_DETAIL_INDEPENDENT _Pragma("GCC ivdep")
#define OPWRIGHT_DETAIL_ROLLED _Pragma("GCC unroll 1")
#endif

// Warnings.

// nvcc ignores [[maybe_unused]] on the members that the macros declare.
#ifdef __NVCC__
#define OPWRIGHT_DETAIL_BEGIN_UNUSED _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 177")
#define OPWRIGHT_DETAIL_END_UNUSED _Pragma("nv_diagnostic pop")
#else
#define OPWRIGHT_DETAIL_BEGIN_UNUSED
#define OPWRIGHT_DETAIL_END_UNUSED
#endif

// Clang's -Wpedantic objects to __COUNTER__.
#ifdef __clang__
#define OPWRIGHT_DETAIL_BEGIN_COUNTER \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wpedantic\"")
#define OPWRIGHT_DETAIL_END_COUNTER _Pragma("clang diagnostic pop")
#else
#define OPWRIGHT_DETAIL_BEGIN_COUNTER
#define OPWRIGHT_DETAIL_END_COUNTER
#endif

// Built-in functions. They spare each file of kernels <cmath> and <atomic>, which are slow to
// compile.

#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_DETAIL_MATH(function) std::function
#define OPWRIGHT_DETAIL_IS_CONSTANT(value) false
#define OPWRIGHT_DETAIL_STACK_POSITION() _AddressOfReturnAddress()
#else
#define OPWRIGHT_DETAIL_MATH(function) __builtin_##function
#define OPWRIGHT_DETAIL_IS_CONSTANT(value) __builtin_constant_p(value)
#define OPWRIGHT_DETAIL_STACK_POSITION() __builtin_frame_address(0)
#endif

// For a function that reads the stack between variables, which a sanitizer would take for a fault.
#ifdef OPWRIGHT_DETAIL_MSVC
#define OPWRIGHT_DETAIL_UNSANITIZED __declspec(no_sanitize_address)
#else
#define OPWRIGHT_DETAIL_UNSANITIZED __attribute__((no_sanitize_address))
#endif

namespace opwright {
inline namespace v1 OPWRIGHT_DETAIL_HIDDEN {
namespace detail {

/// The place of the call that default-constructs it.
struct Place {
  explicit Place(const char* file_name = __builtin_FILE(), uint32_t line_number = __builtin_LINE())
      : file(file_name), line(line_number) {}

  const char* file;
  uint32_t line;
};

#ifdef OPWRIGHT_DETAIL_MSVC

inline bool sum_overflows(int64_t a, int64_t b, int64_t& result) {
  result = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return (result < a) != (b < 0);
}

inline bool difference_overflows(int64_t a, int64_t b, int64_t& result) {
  result = static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
  return (result > a) != (b < 0);
}

inline bool product_overflows(int64_t a, int64_t b, int64_t& result) {
  if (a == -1) return difference_overflows(0, b, result);
  result = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a != 0 && result / a != b;
}

template <class T>
T load_shared(const T& place) {
  return std::atomic_ref(const_cast<T&>(place)).load();
}

template <class T, class Value>
T exchange_shared(T& place, Value value) {
  return std::atomic_ref(place).exchange(value);
}

template <class T>
bool replace_shared(T& place, T& seen, T value) {
  return std::atomic_ref(place).compare_exchange_weak(seen, value, std::memory_order_relaxed);
}

#else

inline bool sum_overflows(int64_t a, int64_t b, int64_t& result) {
  return __builtin_add_overflow(a, b, &result);
}

inline bool difference_overflows(int64_t a, int64_t b, int64_t& result) {
  return __builtin_sub_overflow(a, b, &result);
}

inline bool product_overflows(int64_t a, int64_t b, int64_t& result) {
  return __builtin_mul_overflow(a, b, &result);
}

/// Atomic, like the next two.
template <class T>
T load_shared(const T& place) {
  T value;
  __atomic_load(&place, &value, __ATOMIC_ACQUIRE);
  return value;
}

template <class T, class Value>
T exchange_shared(T& place, Value value) {
  return __atomic_exchange_n(&place, value, __ATOMIC_ACQ_REL);
}

/// Stores `value` if `place` holds `seen`, and else updates `seen`. It may fail for no reason.
template <class T>
bool replace_shared(T& place, T& seen, T value) {
  return __atomic_compare_exchange(&place, &seen, &value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

#endif

}  // namespace detail
}  // namespace v1 OPWRIGHT_DETAIL_HIDDEN
}  // namespace opwright
