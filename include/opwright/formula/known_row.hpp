// What is known about one row of a formula, and how the terms of a reduction add to that.
#pragma once

#include <cstdint>
#include <limits>

#include <opwright/kernel/combine.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr int kMostReductions = 8;

enum class Reducer : uint8_t { sum, mean, amax, amin };

/// What a pass over a row finds out about a reduction.
enum class Goal : uint8_t {
  value,
  gradient,  // That of the loss by the reduction's value.
  tangent,
};

OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD bool counts_ties(Goal goal, Reducer reducer) {
  return goal != Goal::value && reducer >= Reducer::amax;
}

/// The terms of a pass, combined.
template <class Acc>
struct RowTotal {
  /// Without any term. Gradients and tangents are sums, whatever their reduction is.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static RowTotal empty(Goal goal, Reducer reducer) {
    if (goal != Goal::value || reducer < Reducer::amax) return {0, 0};
    return {reducer == Reducer::amax ? Larger::kNeutral<Acc> : Smaller::kNeutral<Acc>, 0};
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Acc join(Acc a, Acc b, Goal goal, Reducer reducer) {
    if (goal != Goal::value || reducer < Reducer::amax) return a + b;
    return reducer == Reducer::amax ? max(a, b) : min(a, b);
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD RowTotal joined(RowTotal other, Goal goal,
                                                     Reducer reducer) const {
    return {join(value, other.value, goal, reducer),
            counts_ties(goal, reducer) ? ties + other.ties : 0};
  }

  Acc value;
  Acc ties;  // How many elements share the derivative of an `amax` or `amin`.
};

/// What one element adds to a pass. Clang would return two floats as a small vector, and then not
/// vectorise the loop.
using RowTerm = RowTotal<double>;

/// Its numbers are doubles, so that one type serves every formula. A float passes through them
/// unchanged, and the compiler drops both conversions.
struct KnownRow {
  explicit KnownRow(int64_t length) : share(1 / static_cast<double>(length)) {
    for (int k = 0; k < kMostReductions; ++k) forget(k);
  }

  void forget(int reduction) { values[reduction] = std::numeric_limits<double>::quiet_NaN(); }

  template <class Acc>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD void learn(Goal goal, int reduction, Reducer reducer,
                                                RowTotal<Acc> total, int64_t length) {
    if (reducer == Reducer::mean) total.value /= static_cast<Acc>(length);
    if (counts_ties(goal, reducer)) total.value /= total.ties;
    (goal == Goal::value ? values : rates)[reduction] = total.value;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
  double values[kMostReductions];   // NaN until known, which ends a loop on a comparison.
  double rates[kMostReductions]{};  // The gradient of each term, or the tangent of the value.
  // NOLINTEND(modernize-avoid-c-arrays)
  double share;                 // Of one element in the row.
  double negative_zero = -0.0;  // See `Pass::rounded`.
};

OPWRIGHT_END_DETAIL
