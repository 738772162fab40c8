// Calls a declared op from C++, through the dispatcher.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/api/function.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Adds the defaults, and replaces the arguments with all results, hidden ones too. The host
/// defines it.
void call_declared(const opwright_signature& signature, Stack& stack);

/// The type in which a caller passes a parameter, or receives a result.
template <class T>
struct Passed : std::type_identity<T> {};
template <ViewType T>
struct Passed<T> : std::type_identity<at::Tensor> {};
template <OptionalView T>
struct Passed<T> : std::type_identity<std::optional<at::Tensor>> {};
template <ViewList T>
struct Passed<T> : std::type_identity<std::vector<at::Tensor>> {};

/// The parameters of a function, followed by what it returns.
template <class Signature>
struct ParamTypes;

template <class Source, class Style, class... Ps, class... Rs>
struct ParamTypes<Signature<Source, Style, TypeList<Ps...>, TypeList<Rs...>>> {
  template <size_t Position>
  using At =
      typename Passed<std::remove_cvref_t<typename TypeAt<Position, Ps..., Rs...>::type>>::type;
};

/// Some of a signature's parameters.
template <size_t N>
struct PositionList {
  size_t count = 0;
  std::array<size_t, N> positions{};
  std::array<size_t, N> indices{};  // Among the arguments, or among the results.
};

template <size_t N>
constexpr PositionList<N> visible_params(const std::array<opwright_param, N>& params,
                                         bool results) {
  PositionList<N> list;
  size_t index = 0;
  for (size_t position = 0; position < N; ++position) {
    if (((params[position].flags & OPWRIGHT_PARAM_RESULT) != 0) != results) continue;
    if ((params[position].flags & (OPWRIGHT_PARAM_SAVED_ONLY | OPWRIGHT_PARAM_SEED)) == 0) {
      list.positions[list.count] = position;
      list.indices[list.count++] = index;
    }
    ++index;
  }
  return list;
}

template <class Param, class Arg>
IValue box_argument(Arg&& arg) {
  using Given = std::remove_cvref_t<Arg>;
  static_assert(
      std::is_convertible_v<Arg, Param> && !(Integer<Param> && std::floating_point<Given>),
      "opwright: an argument does not convert to the type of its parameter");
  if constexpr (Integer<Param> && Integer<Given>) {
    return box(arg);  // At full width, so that the op checks its range.
  } else {
    return box<Param>(std::forward<Arg>(arg));
  }
}

template <class Op, class... Args>
struct Caller {
  using Signature = SignatureOf<Op>;
  template <size_t Position>
  using At = typename ParamTypes<Signature>::template At<Position>;

  static constexpr auto kArguments = visible_params(Signature::erased.params, /*results=*/false);
  static constexpr auto kResults = visible_params(Signature::erased.params, /*results=*/true);
  // An `out_dtype` is in no signature.
  static constexpr bool kMayChooseDType =
      PortableKernel<Op> && (std::is_same_v<std::remove_cvref_t<Args>, at::ScalarType> || ...);
  static_assert(sizeof...(Args) <= kArguments.count + (kMayChooseDType ? 1 : 0),
                "opwright: the op has fewer arguments");

  template <size_t Index, class Arg>
  static IValue boxed(Arg&& arg) {
    if constexpr (Index < kArguments.count) {
      return box_argument<At<kArguments.positions[Index]>>(std::forward<Arg>(arg));
    } else {
      return arg;
    }
  }

  static auto call(Args&&... args) {
    Stack stack;
    stack.reserve(Signature::kCount);
    [&]<size_t... I>(std::index_sequence<I...>) {
      (stack.emplace_back(boxed<I>(std::forward<Args>(args))), ...);
    }(std::index_sequence_for<Args...>());
    call_declared(Signature::value, stack);
    return results(stack, std::make_index_sequence<kResults.count>());
  }

  template <size_t... I>
  static auto results([[maybe_unused]] const Stack& stack, std::index_sequence<I...> /*results*/) {
    if constexpr (sizeof...(I) == 1) {
      return result<0>(stack);
    } else if constexpr (sizeof...(I) > 1) {
      return std::make_tuple(result<I>(stack)...);
    }
  }

  // What the function only lends, the caller gets to own.
  template <size_t I>
  static auto result(const Stack& stack) {
    using R = At<kResults.positions[I]>;
    const IValue& value = stack[kResults.indices[I]];
    Arena arena;
    if constexpr (StringType<R>) {
      return unbox<std::string>(value, arena);
    } else if constexpr (requires { Type<R>::kBorrows; }) {
      return unbox<std::vector<typename Type<R>::Element>>(value, arena);
    } else {
      return unbox<R>(value, arena);
    }
  }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
