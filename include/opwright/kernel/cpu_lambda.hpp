// Lets nvcc's host compiler inline the lambdas of a CPU kernel.
//
// nvcc wraps each `__host__ __device__` lambda so that the CPU calls it through a pointer, which
// keeps every loop scalar. A lambda in a function that takes the CPU's context is never launched,
// and can stay as it is. The names are nvcc's private ones, so this holds for the versions where
// tests/devices/cuda has checked them.
#pragma once

#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__) && __CUDACC_VER_MAJOR__ <= 13
#include <type_traits>

#include <opwright/kernel/context.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
template <class Function, Function Enclosing, unsigned Id>
struct __nv_dl_tag;

template <bool IsMutable, bool HasConversion, class Tag, class... Captures>
struct __nv_hdl_create_wrapper_t;

template <bool IsMutable, bool HasConversion, class Result, class... Params,
          Result (*Enclosing)(Params...), unsigned Id, class... Captures>
  requires(std::is_same_v<std::remove_cvref_t<Params>, opwright::Context<opwright::Device::cpu>> ||
           ...)
struct __nv_hdl_create_wrapper_t<IsMutable, HasConversion,
                                 __nv_dl_tag<Result (*)(Params...), Enclosing, Id>, Captures...> {
  template <class Lambda>
  static Lambda __nv_hdl_create_wrapper(Lambda lambda, const Captures&... /*captures*/) {
    return lambda;
  }
};
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#endif
