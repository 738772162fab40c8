// What a formula returns, and how its op finds that out while it is compiled.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <opwright/formula/dual.hpp>
#include <opwright/formula/tuple.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr size_t kMostFormulaResults = 8;

template <class T>
struct PerRow {
  T value;
};

template <class... Ts>
struct Several {
  Tuple<Ts...> items;
};

/// A result needs no way back to its pass. With one inside these structs, nvcc would see only late
/// which passes a formula has, and take three times as long.
template <class T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD auto without_pass(const T& result) {
  if constexpr (requires { result.trail.pass; }) {
    return DualOf<T>(result.value, result.slope, {nullptr, result.trail.varies});
  } else {
    return result;
  }
}

/// Says of each result whether it has one element for each row.
template <bool... IsPerRow>
struct ResultKinds {};

template <class T>
struct KindsOf : std::type_identity<ResultKinds<false>> {};
template <class T>
struct KindsOf<PerRow<T>> : std::type_identity<ResultKinds<true>> {};
template <class... Ts>
struct KindsOf<Several<Ts...>>
    : std::type_identity<
          ResultKinds<std::is_same_v<typename KindsOf<Ts>::type, ResultKinds<true>>...>> {};

/// The return type of a body. All that it may return converts to this.
template <class Element, class Kinds>
struct Outcome;

template <class Element, bool... IsPerRow>
struct Outcome<Element, ResultKinds<IsPerRow...>> {
  Outcome() = default;

  template <class T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Outcome(const T& returned) {
    constexpr bool kFits = std::is_same_v<typename KindsOf<T>::type, ResultKinds<IsPerRow...>>;
    static_assert(kFits,
                  "opwright: each `return` of a formula gives as many results, with ow::per_row "
                  "around the same ones");
    if constexpr (kFits) take(items, returned);
  }

  Element items[sizeof...(IsPerRow)];  // NOLINT(modernize-avoid-c-arrays)

 private:
  template <class T>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static void take(Element* to, const T& number) {
    *to = number;
  }

  template <class T>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static void take(Element* to, const PerRow<T>& result) {
    *to = result.value;
  }

  template <class... Ts>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static void take(Element* to, const Several<Ts...>& results) {
    [&]<size_t... Nth>(std::index_sequence<Nth...>) {
      (take(to + Nth, item<Nth>(results.items)), ...);
    }(std::index_sequence_for<Ts...>());
  }
};

// A body cannot have a deduced return type, since `return 0` may stand beside `return x`. So it is
// compiled once with a ResultProbe as that type. The conversion in a `return` then defines the
// friend `kinds_noted`, whose return type is the answer.

template <class Source>
struct ResultKey {
  template <class Unused>
  friend auto kinds_noted(ResultKey, Unused);
};

template <class Source, class Kinds>
struct ResultNote {
  template <class Unused>
  friend auto kinds_noted(ResultKey<Source> /*key*/, Unused /*unused*/) {
    return Kinds();
  }
};

template <class Source>
struct ResultNote<Source, ResultKinds<false>> {};

template <class Source>
struct ResultProbe {
  ResultProbe() = default;

  template <class T, size_t = sizeof(ResultNote<Source, typename KindsOf<T>::type>)>
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPWRIGHT_HD constexpr ResultProbe(const T& /*returned*/) {}
};

/// The ResultKinds of a body that takes `Args`.
template <class Source, class... Args>
auto result_kinds() {
  // To ask whether the call is a constant makes the compiler read the body now. The answer is moot.
  [[maybe_unused]] constexpr bool kIsConstant = requires {
    typename std::integral_constant<
        int,
        (static_cast<void>(Source::template evaluate<float, ResultProbe<Source>>(Args()...)), 0)>;
  };
  if constexpr (requires { kinds_noted(ResultKey<Source>(), 0); }) {
    return kinds_noted(ResultKey<Source>(), 0);
  } else {
    return ResultKinds<false>();
  }
}

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// Returns several results from a formula.
///
///     return ow::results(h * ow::rsqrt(ow::mean(h * h)), h);
template <class... Ts>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD auto results(Ts... each) {
  static_assert(sizeof...(Ts) > 0 && sizeof...(Ts) <= detail::kMostFormulaResults,
                "opwright: a formula has from 1 to 8 results");
  return detail::Several<decltype(detail::without_pass(each))...>{
      detail::tupled(detail::without_pass(each)...)};
}

/// Makes a result of a rowwise formula one without the last dimension. `x` may depend on tensors
/// only through reductions.
///
///     return ow::per_row(ow::sqrt(ow::sum(x * x)));
template <class T>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD auto per_row(T x) {
  return detail::PerRow<decltype(detail::without_pass(x))>{detail::without_pass(x)};
}

OPWRIGHT_END_NAMESPACE
