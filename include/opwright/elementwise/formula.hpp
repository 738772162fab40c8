// A formula with the scalars of one call, and the three things that are computed from it.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <opwright/math/derivatives.hpp>
#include <opwright/signature/erase.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Stands for an `auto` parameter.
struct FormulaInput {
  FormulaInput() = default;
  explicit FormulaInput(const auto& /*view*/) {}
};

template <class... Params>
inline constexpr size_t kInputCount = (size_t{0} + ... + std::is_same_v<Params, FormulaInput>);

template <size_t Position, class Param>
struct FormulaSlot {
  Param value;
};

template <class Source, class T, class Positions, class... Params>
struct Formula;

template <class Source, class T, size_t... Positions, class... Params>
struct Formula<Source, T, std::index_sequence<Positions...>, Params...>
    : FormulaSlot<Positions, Params>... {
  using Element = Dual<acc_t<T>>;

  /// `inputs` has an element of each tensor.
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD Element operator()(const Element* inputs) const {
    return Source::template evaluate<T, Element>(argument<Positions, Params>(inputs)...);
  }

 private:
  template <size_t Position, class Param>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto argument([[maybe_unused]] const Element* inputs) const {
    if constexpr (std::is_same_v<Param, FormulaInput>) {
      return inputs[(size_t{0} + ... + (Positions < Position ? kInputCount<Params> : 0))];
    } else {
      return FormulaSlot<Position, Param>::value;
    }
  }
};

// Each step turns one element of each of its inputs into one of each of its results. The inputs
// start with the formula's own, which `Nth` counts.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

template <size_t... Nth>
struct ValueStep {
  static constexpr const char* kName = "formula";
  static constexpr size_t kInputs = sizeof...(Nth);
  static constexpr size_t kResults = 1;
  static constexpr bool kMaySum = false;

  template <class Acc>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const Acc* in, Acc* out) {
    const Dual<Acc> inputs[] = {in[Nth]...};
    out[0] = formula(inputs).value;
  }
};

/// Its last input is the result's gradient. It runs the formula once for each input, and the
/// compiler shares what the runs have in common.
template <size_t... Nth>
struct BackwardStep {
  static constexpr const char* kName = "backward";
  static constexpr size_t kInputs = sizeof...(Nth) + 1;
  static constexpr size_t kResults = sizeof...(Nth);
  static constexpr bool kMaySum = kResults > 1;  // One input alone is never broadcast.

  template <class Acc>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const Acc* in, Acc* out) {
    ((out[Nth] = gradient<Nth>(formula, in)), ...);
  }

  template <size_t Of, class Acc>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static Acc gradient(const auto& formula, const Acc* in) {
    const Slope<Acc> seed{in[sizeof...(Nth)], 1};
    const Dual<Acc> inputs[] = {{in[Nth], Nth == Of ? seed : Slope<Acc>()}...};
    return formula(inputs).slope.value;
  }
};

/// Its further inputs are the tangents. A host passes zeros for an input that has none.
template <size_t... Nth>
struct JvpStep {
  static constexpr const char* kName = "jvp";
  static constexpr size_t kInputs = 2 * sizeof...(Nth);
  static constexpr size_t kResults = 1;
  static constexpr bool kMaySum = false;

  template <class Acc>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const Acc* in, Acc* out) {
    const Acc* tangents = in + sizeof...(Nth);
    const Dual<Acc> inputs[] = {{in[Nth], Slope<Acc>{tangents[Nth], tangents[Nth] != 0}}...};
    out[0] = formula(inputs).slope.value;
  }
};

/// Runs a step on element `j` of each tensor. `inputs[k][j]` is a `T`. `results[k][j]` is one too,
/// or an `acc_t<T>` where it is the term of a sum.
template <class Step, class T, size_t... In, size_t... Out>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void run_step(const auto& formula, auto* inputs, auto* results,
                                               int64_t j, std::index_sequence<In...> /*inputs*/,
                                               std::index_sequence<Out...> /*results*/) {
  using Result = std::remove_reference_t<decltype(results[0][j])>;
  const acc_t<T> in[] = {static_cast<acc_t<T>>(inputs[In][j])...};
  acc_t<T> out[sizeof...(Out)];
  Step::run(formula, in, out);
  ((results[Out][j] = static_cast<Result>(out[Out])), ...);
}

template <class Step, class T>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void run_step(const auto& formula, auto* inputs, auto* results,
                                               int64_t j) {
  run_step<Step, T>(formula, inputs, results, j, std::make_index_sequence<Step::kInputs>(),
                    std::make_index_sequence<Step::kResults>());
}
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
