// The definition side of a host for functions on a framework's own tensors, with no framework.
#pragma once

#include <string_view>
#include <tuple>
#include <type_traits>

#include <opwright/opwright.hpp>

struct Tensor {};

/// A fake rule: the result looks like the argument `name`.
struct Like {
  std::string_view name;
};

namespace opwright::detail {

template <>
struct Type<Tensor> : PlainType<OPWRIGHT_KIND_TENSOR> {};

struct StandInStyle {
  static constexpr bool kPortable = false;

  template <class T>
  static constexpr ParamType of() {
    if constexpr (Supported<std::remove_cvref_t<T>>) {
      return {true, Type<std::remove_cvref_t<T>>::code,
              std::is_same_v<T, Tensor&> ? OPWRIGHT_PARAM_MUTATED : 0U};
    } else {
      return {};
    }
  }

  template <class T>
  static constexpr ParamType of_result() {
    ParamType type = of<T>();
    type.flags |= OPWRIGHT_PARAM_RESULT;
    return type;
  }
};

template <class R>
struct StandInResults {
  using Types = TypeList<R>;
};
template <>
struct StandInResults<void> {
  using Types = TypeList<>;
};
template <class... Rs>
struct StandInResults<std::tuple<Rs...>> {
  using Types = TypeList<Rs...>;
};

template <class R, class... Ps>
struct HostPart<R (*)(Ps...)> {
  using Signature =
      detail::Signature<NoText, StandInStyle, TypeList<Ps...>, typename StandInResults<R>::Types>;

  static Payload payload(R (*function)(Ps...)) {
    return {&Signature::value, &Signature::value, reinterpret_cast<void (*)()>(function)};
  }
  static void add_fake(Declaration* to, R (*function)(Ps...)) {
    add_option(to, OPWRIGHT_OPTION_KERNEL, "Meta", {}, payload(function));
  }
};

template <>
struct HostPart<Like> {
  static void add_fake(Declaration* to, Like rule) {
    add_option(to, OPWRIGHT_OPTION_FAKE_LIKE, rule.name);
  }
};

}  // namespace opwright::detail

/// A function of any type, for definitions that are never called. `Copy` makes another one.
template <class Signature, int Copy = 0>
struct Unused;

template <class R, class... Ps, int Copy>
struct Unused<R(Ps...), Copy> {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the test chooses the signature.
  static R function(Ps... /*arguments*/) { opwright::detail::fail({"copy ", Copy, " was called"}); }
};

template <class Signature, int Copy = 0>
inline constexpr auto kFunction = &Unused<Signature, Copy>::function;
