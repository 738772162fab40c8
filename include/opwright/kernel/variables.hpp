// A kernel's type variables, and its parameters for one choice of them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <opwright/kernel/params.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Kernel>
inline constexpr size_t kVariableCount = 1;

template <class Kernel>
  requires requires { Kernel::kVariableCount; }
inline constexpr size_t kVariableCount<Kernel> = Kernel::kVariableCount;

template <class Kernel>
using VariablesOf = std::make_index_sequence<kVariableCount<Kernel>>;

/// A formula, or a derivative that is made from one.
template <class Kernel>
concept IsFormula = requires { typename Kernel::Step; };

template <class Kernel, class... Ts>
struct ParamsOf : FunctionTraits<decltype(&Kernel::template signature<Ts...>)> {};

template <IsFormula Kernel, class T>
struct ParamsOf<Kernel, T> : Kernel::template For<T> {};

template <class Kernel, class... Ts>
using KernelParams = typename ParamsOf<Kernel, Ts...>::Params;

template <class Kernel, size_t Varied, class Usual, class Other, size_t... Each>
KernelParams<Kernel, std::conditional_t<Each == Varied, Other, Usual>...> params_with(
    std::index_sequence<Each...> variables);

/// With `Usual` for each variable, but `Other` for the one that is `Varied`.
template <class Kernel, class Usual, size_t Varied = SIZE_MAX, class Other = Usual>
using ParamsWith = decltype(params_with<Kernel, Varied, Usual, Other>(VariablesOf<Kernel>()));

/// Whether the parameters of `Kernel` depend on a type variable.
template <class Kernel>
inline constexpr bool kIsGeneric =
    !std::is_same_v<ParamsWith<Kernel, float>, ParamsWith<Kernel, double>>;

// float16 stands in for each variable: it is no parameter type, so a scalar of type `T` is refused.
template <class Kernel>
using PortableSignature = Signature<Kernel, PortableStyle, ParamsWith<Kernel, float16>>;

template <class... Ps>
TypeList<std::conditional_t<HoldsViews<std::remove_cvref_t<Ps>>, void, Ps>...> without_views(
    TypeList<Ps...> params);

/// Whether the one signature also describes these parameters of `Kernel`.
template <class Kernel, class Params>
inline constexpr bool kFitsSignature =
    std::is_same_v<decltype(without_views(Params())),
                   decltype(without_views(ParamsWith<Kernel, float16>()))>;

/// The first result among the parameters that differ, unless a required input differs too.
template <class... Ps, class... Others>
constexpr size_t free_result(TypeList<Ps...> /*params*/, TypeList<Others...> /*varied*/) {
  const std::array<ParamType, sizeof...(Ps)> types{PortableStyle::of<Ps>()...};
  const std::array<bool, sizeof...(Ps)> differs{!std::is_same_v<Ps, Others>...};
  size_t found = SIZE_MAX;
  for (size_t position = types.size(); position-- > 0;) {
    if (!differs[position]) continue;
    if ((types[position].flags & OPWRIGHT_PARAM_RESULT) != 0) {
      found = position;
    } else if (!types[position].code.is_optional()) {
      return SIZE_MAX;
    }
  }
  return found;
}

/// For each variable, the position of a result that has it if no input fixes it, or else SIZE_MAX.
template <class Kernel, size_t... Each>
constexpr std::array<size_t, sizeof...(Each)> free_results(std::index_sequence<Each...> /*all*/) {
  return {free_result(ParamsWith<Kernel, float>(), ParamsWith<Kernel, float, Each, double>())...};
}

OPWRIGHT_END_DETAIL
