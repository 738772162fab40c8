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
// start with the formula's own, which `K` counts.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

template <size_t... K>
struct ValueStep {
  static constexpr const char* kName = "formula";
  static constexpr size_t kInputs = sizeof...(K);
  static constexpr size_t kResults = 1;
  static constexpr bool kMaySum = false;

  template <class A>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const A* in, A* out) {
    const Dual<A> inputs[] = {in[K]...};
    out[0] = formula(inputs).value;
  }
};

/// Its last input is the result's gradient. It runs the formula once for each input, and the
/// compiler shares what the runs have in common.
template <size_t... K>
struct BackwardStep {
  static constexpr const char* kName = "backward";
  static constexpr size_t kInputs = sizeof...(K) + 1;
  static constexpr size_t kResults = sizeof...(K);
  static constexpr bool kMaySum = kResults > 1;  // One input alone is never broadcast.

  template <class A>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const A* in, A* out) {
    ((out[K] = gradient<K>(formula, in)), ...);
  }

  template <size_t Of, class A>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static A gradient(const auto& formula, const A* in) {
    const Slope<A> seed{in[sizeof...(K)], 1};
    const Dual<A> inputs[] = {{in[K], K == Of ? seed : Slope<A>()}...};
    return formula(inputs).slope.value;
  }
};

/// Its further inputs are the tangents. A host passes zeros for an input that has none.
template <size_t... K>
struct JvpStep {
  static constexpr const char* kName = "jvp";
  static constexpr size_t kInputs = 2 * sizeof...(K);
  static constexpr size_t kResults = 1;
  static constexpr bool kMaySum = false;

  template <class A>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static void run(const auto& formula, const A* in, A* out) {
    const A* tangents = in + sizeof...(K);
    const Dual<A> inputs[] = {{in[K], Slope<A>{tangents[K], tangents[K] != 0}}...};
    out[0] = formula(inputs).slope.value;
  }
};

/// Runs a step on element `j` of each tensor. `tensors[k][j]` is a `T`.
template <class Step, class T, size_t... In, size_t... Out>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void run_step(const auto& formula, auto* tensors, int64_t j,
                                               std::index_sequence<In...> /*inputs*/,
                                               std::index_sequence<Out...> /*results*/) {
  const acc_t<T> in[] = {static_cast<acc_t<T>>(tensors[In][j])...};
  acc_t<T> out[sizeof...(Out)];
  Step::run(formula, in, out);
  ((tensors[sizeof...(In) + Out][j] = static_cast<T>(out[Out])), ...);
}

template <class Step, class T>
OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void run_step(const auto& formula, auto* tensors, int64_t j) {
  run_step<Step, T>(formula, tensors, j, std::make_index_sequence<Step::kInputs>(),
                    std::make_index_sequence<Step::kResults>());
}
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
