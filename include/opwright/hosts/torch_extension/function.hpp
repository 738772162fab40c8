// Boxes a function for the stable ABI. PyTorch copies the bits of any type that it does not know,
// so each value crosses in one that it does: its carrier.
#pragma once

#include <torch/csrc/stable/library.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <opwright/hosts/torch_extension/types.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class T>
struct CarrierOf : std::type_identity<T> {};

template <class T>
using Carrier = typename CarrierOf<std::remove_cvref_t<T>>::type;

template <Integer T>
struct CarrierOf<T> : std::type_identity<int64_t> {};
template <std::floating_point T>
struct CarrierOf<T> : std::type_identity<double> {};
template <StringType T>
struct CarrierOf<T> : std::type_identity<std::string> {};
template <OptionalType T>
struct CarrierOf<T> : std::type_identity<std::optional<Carrier<typename Type<T>::Element>>> {};
template <ListType T>
struct CarrierOf<T> : std::type_identity<std::vector<Carrier<typename Type<T>::Element>>> {};

template <class T>
concept BorrowedList =
    std::same_as<T, torch::headeronly::HeaderOnlyArrayRef<typename Type<T>::Element>>;

/// Refuses a type that has no carrier. Signature has refused those that no schema can hold.
template <class T, bool IsResult>
constexpr bool require_carrier() {
  if constexpr (Converted<T>) {
    static_assert(kNever<T>, "opwright: the stable ABI takes no type with an opwright::Convert");
    return false;
  } else if constexpr (OptionalType<T> || ListType<T>) {
    using Item = std::remove_const_t<typename Type<T>::Element>;
    // A std::vector<bool> has no array of items to point at.
    constexpr bool kIsFlags = ListType<T> && std::same_as<Item, bool>;
    constexpr bool kCanLend = std::same_as<Item, Carrier<Item>> && !kIsFlags;
    constexpr bool kFits = IsResult ? !kIsFlags : kCanLend || !BorrowedList<T>;
    static_assert(kFits || !IsResult, "opwright: the stable ABI cannot return a list of bool");
    static_assert(kFits || IsResult,
                  "opwright: on the stable ABI, a HeaderOnlyArrayRef cannot have these items. Take "
                  "a std::vector");
    return kFits && require_carrier<Item, IsResult>();
  } else {
    return true;
  }
}

/// Throws if the value does not fit into `T`. A view points into `value`.
template <class T>
T from_carrier(const Carrier<T>& value) {
  if constexpr (std::same_as<T, Carrier<T>> || StringType<T> || BorrowedList<T>) {
    return value;
  } else if constexpr (OptionalType<T>) {
    return value ? T(from_carrier<typename Type<T>::Element>(*value)) : T();
  } else if constexpr (ListType<T>) {
    using Item = std::remove_const_t<typename Type<T>::Element>;
    return make_list<T>(value.size(), [&](size_t i) { return from_carrier<Item>(value[i]); });
  } else {
    return narrow<T>(value);
  }
}

template <class T>
Carrier<T> to_carrier(const T& value) {
  if constexpr (std::same_as<T, Carrier<T>>) {
    return value;
  } else if constexpr (OptionalType<T>) {
    return value ? Carrier<T>(to_carrier(*value)) : Carrier<T>();
  } else if constexpr (ListType<T>) {
    Carrier<T> items;
    items.reserve(value.size());
    for (const auto& item : value) items.push_back(to_carrier(item));
    return items;
  } else {
    if constexpr (Integer<T> && std::is_unsigned_v<T>) {
      if (static_cast<int64_t>(value) < 0) {
        fail(
            {std::to_string(value), " does not fit into the 64 signed bits of a schema's integer"});
      }
    }
    return static_cast<Carrier<T>>(value);
  }
}

/// `Function`, on carriers.
template <auto Function, class Signature, class Params, class Results, class Positions>
struct CarriedFunction;

template <auto Function, class Signature, class... Ps, class... Rs, size_t... I>
struct CarriedFunction<Function, Signature, TypeList<Ps...>, TypeList<Rs...>,
                       std::index_sequence<I...>> {
  using Result = typename FunctionTraits<decltype(Function)>::Result;

  static constexpr bool is_possible() {
    constexpr bool kByValue = !(std::is_reference_v<Result> || ... || std::is_reference_v<Rs>);
    static_assert(kByValue, "opwright: on the stable ABI, results are returned by value");
    return kByValue && (require_carrier<std::remove_cvref_t<Ps>, false>() && ...) &&
           (require_carrier<std::remove_cvref_t<Rs>, true>() && ...);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): they are moved from.
  static std::tuple<Carrier<Rs>...> run(Carrier<Ps>... carriers) {
    [[maybe_unused]] std::tuple<std::remove_cvref_t<Ps>...> values{
        received<std::remove_cvref_t<Ps>>(carriers, I)...};
    const auto call = [&] { return Function(static_cast<Ps&&>(std::get<I>(values))...); };
    if constexpr (std::is_void_v<Result>) {
      call();
      return {};
    } else if constexpr (std::same_as<TypeList<Rs...>, TypeList<std::remove_const_t<Result>>>) {
      return {to_carrier(call())};
    } else {
      return std::apply(
          [](const Rs&... each) { return std::tuple<Carrier<Rs>...>(to_carrier(each)...); },
          call());
    }
  }

 private:
  template <class T>
  static T received(Carrier<T>& carrier, size_t position) try {
    if constexpr (std::same_as<T, Carrier<T>>) {
      return std::move(carrier);
    } else {
      return from_carrier<T>(carrier);
    }
  } catch (const Error& error) {
    const std::string_view name = view(param_at(Signature::value, position).name);
    fail({name.empty() ? concat({"argument ", position}) : std::string(name), ": ", error.what()});
  }
};

using StableKernel = void (*)(StableIValue* stack, uint64_t arguments, uint64_t results);

/// What `m.impl` takes, and the signature, of a function that `Source` describes.
template <class Source, auto Function, class = decltype(Function)>
struct StableFunction;

template <class Source, auto Function, class Result, class... Ps, bool NoExcept>
struct StableFunction<Source, Function, Result (*)(Ps...) noexcept(NoExcept)> {
  using Results = typename ResultsOf<std::remove_const_t<Result>>::type;
  using Signature = detail::Signature<Source, AtenStyle, TypeList<Ps...>, Results>;
  using Carried = CarriedFunction<Function, Signature, TypeList<Ps...>, Results,
                                  std::index_sequence_for<Ps...>>;

  static constexpr StableKernel boxed() {
    if constexpr (Signature::kValid) {
      if constexpr (Carried::is_possible()) return TORCH_BOX(&Carried::run);
    }
    return nullptr;
  }
};

/// The body of what OPWRIGHT_OP declares, as a plain function.
template <class Op, class = decltype(&Op::template signature<void>)>
struct DeclaredBody;

template <class Op, class Result, class... Ps, bool NoExcept>
struct DeclaredBody<Op, Result (*)(Ps...) noexcept(NoExcept)> {
  static Result run(Ps... arguments) { return Op::run(static_cast<Ps&&>(arguments)...); }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
