// A formula for one dtype, with the scalars of one call.
#pragma once

#include <cstddef>
#include <limits>
#include <type_traits>
#include <utility>

#include <opwright/formula/nest.hpp>
#include <opwright/formula/params.hpp>
#include <opwright/formula/results.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Source, class Acc>
using ElementOf = Dual<Acc, Source::kIsRowwise ? Family::rowwise : Family::elementwise>;

/// What a body gets for a parameter.
template <class Param, class Element>
using ArgumentFor = std::conditional_t<std::is_same_v<Param, AutoTensor>, Element, Param>;

template <class Source, class... Ps>
auto kinds_for(TypeList<Ps...> /*params*/) {
  return []<bool... IsPerRow>(ResultKinds<IsPerRow...> kinds) {
    static_assert(Source::kIsRowwise || !(IsPerRow || ...),
                  "opwright: an elementwise formula has no rows. Declare it with OPWRIGHT_ROWWISE");
    return kinds;
  }(result_kinds<Source, ArgumentFor<Ps, ElementOf<Source, float>>...>());
}

template <class... Ts>
std::index_sequence_for<Ts...> places_in(TypeList<Ts...> list);

template <class List>
using PlacesIn = decltype(places_in(List()));

/// `Source` is what a macro declares. The other parameters follow from it.
template <class Source, class T, class Params = FormulaParams<Source, T>,
          class = decltype(kinds_for<Source>(Params())), class = PlacesIn<Params>>
struct Formula;

template <class Source, class T, class... Ps, bool... IsPerRow, size_t... Positions>
struct Formula<Source, T, TypeList<Ps...>, ResultKinds<IsPerRow...>,
               std::index_sequence<Positions...>> {
  static constexpr bool kIsRowwise = Source::kIsRowwise;
  static constexpr Coverage kCoverage = kIsRowwise ? Coverage::element_of_row : Coverage::element;

  using Stored = T;
  using Acc = acc_t<T>;
  using Element = ElementOf<Source, Acc>;

  template <class Param>
  using ViewOf = FormulaView<typename FormulaParam<Param>::template Stored<T>, kCoverage>;
  template <class Param>
  using InputFor = FormulaView<const typename FormulaParam<Param>::template Stored<T>, kCoverage>;
  template <bool Holds, class Param>
  using ViewIf = std::conditional_t<Holds, TypeList<ViewOf<Param>>, TypeList<>>;

  // Lists of views, all as if they were results.
  using Tensors = typename Joined<ViewIf<FormulaParam<Ps>::kIsTensor, Ps>...>::type;
  using Sloped = typename Joined<ViewIf<FormulaParam<Ps>::kHasSlope, Ps>...>::type;
  using Results = TypeList<FormulaView<T, IsPerRow ? Coverage::row : kCoverage>...>;

  static constexpr size_t kTensors = (size_t{0} + ... + FormulaParam<Ps>::kIsTensor);
  static constexpr size_t kSloped = (size_t{0} + ... + FormulaParam<Ps>::kHasSlope);
  static constexpr size_t kResults = sizeof...(IsPerRow);

  /// Takes a view for each tensor, and the scalars.
  explicit Formula(const auto&... arguments) : scalars_{{scalar<Ps>(arguments)}...} {}

  /// `in` starts with an element of each tensor. `slopes` has one for each of `Sloped`.
  template <class In, class AnyPass>
  OPWRIGHT_DETAIL_FLATTEN OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(const In& in,
                                                                           const Slope<Acc>* slopes,
                                                                           AnyPass& pass) const {
    const auto outcome = Source::template evaluate<T, Outcome<Element, ResultKinds<IsPerRow...>>>(
        argument<Positions, Ps>(in, slopes, Trail::of(pass))...);
    if constexpr (kIsRowwise) {
      const Element* result = outcome.items;
      (check_result(IsPerRow, *result++, pass), ...);
    }
    return outcome;
  }

  /// Runs a pass without a tensor. It then has the row's reductions, as far as they depend only on
  /// scalars and on those that are known.
  OPWRIGHT_DETAIL_FLATTEN OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Pass survey(const KnownRow& row,
                                                                       int wanted) const {
    Pass pass = start(row, Goal::value, wanted);
    const Slope<Acc> none[kSloped]{};  // NOLINT(modernize-avoid-c-arrays)
    (*this)(unknown(Tensors()), none, pass);
    return pass;
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Pass start(const KnownRow& row, Goal goal, int wanted,
                                                       KeptValues kept = {}) {
    return {row, std::is_same_v<Acc, float>, goal, wanted, kept};
  }

 private:
  template <class Param>
  using Scalar = std::conditional_t<FormulaParam<Param>::kIsTensor, AutoTensor, Param>;

  template <class Param>
  static Scalar<Param> scalar([[maybe_unused]] const auto& argument) {
    if constexpr (FormulaParam<Param>::kIsTensor) {
      return {};
    } else {
      return argument;
    }
  }

  template <class U>
  static constexpr acc_t<U> kUnknown = std::numeric_limits<acc_t<U>>::quiet_NaN();

  template <class... Views>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static auto unknown(TypeList<Views...> /*tensors*/) {
    return tupled(kUnknown<typename Views::value_type>...);
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static void check_result(bool is_per_row, Element result,
                                                              const Pass& pass) {
    if (!is_per_row) return;
    require_of_formula(
        !pass.has_branched(),
        "ow::per_row, or a reduction in it, lies in or behind a branch on an element. "
        "Use ow::where in place of that `if` or `?:`");
    require_of_formula(
        !result.trail.varies,
        "the value in ow::per_row varies along the row. Reduce it with ow::sum, mean, "
        "amax or amin");
  }

  template <size_t Position, class Param, class In>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD ArgumentFor<Param, Element> argument(
      [[maybe_unused]] const In& in, [[maybe_unused]] const Slope<Acc>* slopes,
      [[maybe_unused]] Trail trail) const {
    constexpr size_t kTensor = (0 + ... + (Positions < Position && FormulaParam<Ps>::kIsTensor));
    constexpr size_t kSlope = (0 + ... + (Positions < Position && FormulaParam<Ps>::kHasSlope));
    if constexpr (!FormulaParam<Param>::kIsTensor) {
      return item<Position>(scalars_);
    } else if constexpr (std::is_same_v<Param, AutoTensor>) {
      return {static_cast<Acc>(item<kTensor>(in)), slopes[kSlope], trail};
    } else if constexpr (std::is_same_v<Param, Of<bool>>) {
      return Truth(item<kTensor>(in) != 0, trail);
    } else {
      using Value = typename Param::Value;
      const Slope<Acc> slope = FormulaParam<Param>::kHasSlope ? slopes[kSlope] : Slope<Acc>();
      return {{static_cast<Value>(item<kTensor>(in)), slope.template as<Value>(), trail}};
    }
  }

  Tuple<Scalar<Ps>...> scalars_;
};

OPWRIGHT_END_DETAIL
