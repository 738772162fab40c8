// The three things that are computed from a formula, for one element. Every device shares them.
//
// A step's `run` computes its results, and `term` what the element adds to a pass over its row.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <opwright/formula/formula.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The tensors of a step: those of the formula, further inputs, and then results.
template <class Written, Goal Sought, class FurtherViews, class ResultViews>
struct StepTensors {
  using Formula = Written;
  using Further = FurtherViews;
  using Inputs = typename Joined<typename Formula::Tensors, Further>::type;
  using Results = ResultViews;

  static constexpr Goal kGoal = Sought;
  static constexpr size_t kInputs = PlacesIn<Inputs>::size();
  static constexpr size_t kCount = kInputs + PlacesIn<Results>::size();
  // One tensor alone is never broadcast.
  static constexpr bool kMaySum = Sought == Goal::gradient && Formula::kTensors > 1;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

template <class Formula, class = PlacesIn<typename Formula::Results>>
struct ValueStep;

template <class Formula, size_t... Result>
struct ValueStep<Formula, std::index_sequence<Result...>>
    : StepTensors<Formula, Goal::value, TypeList<>, typename Formula::Results> {
  using Acc = typename Formula::Acc;

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const Formula& formula, const auto& in,
                                                   auto pass, Acc* out) {
    const Slope<Acc> none[Formula::kSloped]{};
    const auto outcome = formula(in, none, pass);
    ((out[Result] = outcome.items[Result].value), ...);
  }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static RowTerm term(const Formula& formula, const auto& in,
                                                       Pass pass) {
    const Slope<Acc> none[Formula::kSloped]{};
    formula(in, none, pass);
    return pass.term();
  }
};

/// Its further inputs are the gradients of the results. It runs the formula once for each input,
/// and the compiler shares what the runs have in common.
template <class Formula, class = typename Formula::Results,
          class = PlacesIn<typename Formula::Results>, class = PlacesIn<typename Formula::Sloped>>
struct BackwardStep;

template <class Formula, class... Views, size_t... Result, size_t... Input>
struct BackwardStep<Formula, TypeList<Views...>, std::index_sequence<Result...>,
                    std::index_sequence<Input...>>
    : StepTensors<Formula, Goal::gradient, typename Formula::Results, typename Formula::Sloped> {
  using Acc = typename Formula::Acc;

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const Formula& formula, const auto& in,
                                                   const auto& pass, Acc* out) {
    ((out[Input] = static_cast<Acc>(slope_of_loss<Input>(formula, in, pass).value)), ...);
  }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static RowTerm term(const Formula& formula, const auto& in,
                                                       const Pass& pass) {
    return slope_of_loss<Formula::kSloped>(formula, in, pass);
  }

 private:
  /// Along the input `Moving`, or if there is none along the reduction that the pass wants.
  template <size_t Moving, class AnyPass>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static RowTerm slope_of_loss(const Formula& formula,
                                                                const auto& in, AnyPass pass) {
    const Slope<Acc> slopes[] = {(Input == Moving ? Slope<Acc>{1, 1} : Slope<Acc>())...};
    const auto outcome = formula(in, slopes, pass);
    const Slope<Acc> direct =
        (... + (outcome.items[Result].slope *
                gradient<Views>(static_cast<Acc>(item<Formula::kTensors + Result>(in)), pass)));
    if constexpr (Formula::kIsRowwise) {
      return {(direct + pass.template slope<Acc>()).value, pass.term().ties};
    } else {
      return {direct.value, 0};
    }
  }

  template <class View>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Slope<Acc> gradient(Acc given,
                                                                [[maybe_unused]] const auto& pass) {
    if constexpr (Formula::kIsRowwise && View::kIsPerRow) given *= static_cast<Acc>(pass.share());
    // Of several results, one that is not used has zeros, and must add no NaN.
    return sizeof...(Result) > 1 ? Slope<Acc>::unless_zero(given) : Slope<Acc>{given, 1};
  }
};

/// Its further inputs are the tangents.
template <class Formula, class = PlacesIn<typename Formula::Results>,
          class = PlacesIn<typename Formula::Sloped>>
struct JvpStep;

template <class Formula, size_t... Result, size_t... Input>
struct JvpStep<Formula, std::index_sequence<Result...>, std::index_sequence<Input...>>
    : StepTensors<Formula, Goal::tangent, typename Formula::Sloped, typename Formula::Results> {
  using Acc = typename Formula::Acc;

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const Formula& formula, const auto& in,
                                                   auto pass, Acc* out) {
    const auto outcome = with_tangents(formula, in, pass);
    ((out[Result] = outcome.items[Result].slope.value), ...);
  }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static RowTerm term(const Formula& formula, const auto& in,
                                                       Pass pass) {
    with_tangents(formula, in, pass);
    return {pass.slope<Acc>().value, pass.term().ties};
  }

 private:
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static auto with_tangents(const Formula& formula, const auto& in,
                                                             auto& pass) {
    const Slope<Acc> tangents[] = {
        Slope<Acc>::unless_zero(static_cast<Acc>(item<Formula::kTensors + Input>(in)))...};
    return formula(in, tangents, pass);
  }
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
