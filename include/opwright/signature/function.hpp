// Functions on a framework's own tensors: how they are described, and the macro that declares one.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include <opwright/signature/declared.hpp>
#include <opwright/signature/erase.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Describes the parameters and results of an ATen function to Signature.
struct AtenStyle {
  static constexpr bool kPortable = false;

  template <class Param>
  static constexpr ParamType of() {
    using T = std::remove_cvref_t<Param>;
    if constexpr (Supported<T>) {
      const bool mutated = std::is_same_v<Param, T&> && Type<T>::code.kind == OPWRIGHT_KIND_TENSOR;
      return {true, Type<T>::code, mutated ? uint32_t{OPWRIGHT_PARAM_MUTATED} : 0};
    } else {
      return {};
    }
  }

  template <class Result>
  static constexpr ParamType of_result() {
    ParamType type = of<Result>();
    type.flags |= OPWRIGHT_PARAM_RESULT;
    return type;
  }
};

/// The results that a return type stands for.
template <class R>
struct ResultsOf : std::type_identity<TypeList<R>> {};
template <>
struct ResultsOf<void> : std::type_identity<TypeList<>> {};
template <class... Rs>
struct ResultsOf<std::tuple<Rs...>> : std::type_identity<TypeList<Rs...>> {};
template <class A, class B>
struct ResultsOf<std::pair<A, B>> : std::type_identity<TypeList<A, B>> {};

}  // namespace detail
OPWRIGHT_END_NAMESPACE

// Takes the place of a parameter list's opening parenthesis, so that a tag can come first.
#define OPWRIGHT_DETAIL_REST_OF_LIST(...) __VA_OPT__(, ) __VA_ARGS__)

/// Declares the ATen op `name`. Its body follows, and is the CPU kernel.
///
///     OPWRIGHT_OP(twice, (const at::Tensor& x) -> at::Tensor) { return x * 2; }
#define OPWRIGHT_OP(name, ...) OPWRIGHT_DETAIL_OP(name, __VA_ARGS__)

// The parts have the same roles as in OPWRIGHT_KERNEL.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define OPWRIGHT_DETAIL_OP(id, ...)                                            \
  struct opwright_tag_##id {};                                                 \
  OPWRIGHT_DETAIL_BEGIN_UNUSED                                                 \
  namespace {                                                                  \
  struct OPWRIGHT_DETAIL_HIDDEN opwright_op_##id                               \
      : ::opwright::detail::Callable<opwright_op_##id> {                       \
    OPWRIGHT_DETAIL_DESCRIBE(id, __VA_ARGS__)                                  \
    template <class>                                                           \
    [[maybe_unused]] static auto signature __VA_ARGS__;                        \
    template <class... Args, class Tag = opwright_tag_##id>                    \
    static decltype(auto) run(Args&&... args) {                                \
      return opwright_body(Tag{}, static_cast<Args&&>(args)...);               \
    }                                                                          \
  };                                                                           \
  }                                                                            \
  OPWRIGHT_DETAIL_END_UNUSED                                                   \
  [[maybe_unused]] static constexpr opwright_op_##id id{};                     \
  [[maybe_unused]] static auto opwright_body(opwright_tag_##id                 \
                                             OPWRIGHT_DETAIL_REST_OF_LIST __VA_ARGS__
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
