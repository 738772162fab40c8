// The reductions of a rowwise formula. Each runs along the last dimension that the op's tensors
// broadcast to, and gives the same number to all elements of a row.
#pragma once

#include <opwright/formula/dual.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Acc, Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual<Acc, Kind> reduced(Reducer reducer, Dual<Acc, Kind> x) {
  static_assert(Kind != Family::elementwise,
                "opwright: an elementwise formula has no reductions. Declare it with "
                "OPWRIGHT_ROWWISE");
  if constexpr (Kind == Family::elementwise) {
    return x;
  } else {
    Pass* const pass = x.trail.pass;
    require_of_formula(pass != nullptr,
                       "a reduction needs OPWRIGHT_ROWWISE, and a term that is made of a tensor. "
                       "Use ow::where in place of an `if` or `?:` that chooses a constant");
    // A tensor of a fixed dtype is reduced in the formula's precision too.
    const auto reduced_in = [&]<class Real>(Real term) OPWRIGHT_DETAIL_THIN -> Dual<Acc, Kind> {
      const auto [slope, value] = pass->reduce(reducer, term, x.slope.template as<Real>());
      return {static_cast<Acc>(value), slope.template as<Acc>(), {pass, /*varies=*/false}};
    };
    if constexpr (Kind == Family::fixed) {
      return pass->is_single() ? reduced_in(static_cast<float>(x.value))
                               : reduced_in(static_cast<double>(x.value));
    } else {
      return reduced_in(x.value);
    }
  }
}

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// The sum of `x` over the row. That of an empty row is 0.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> sum(detail::Dual<Acc, Kind> x) {
  return detail::reduced(detail::Reducer::sum, x);
}

/// The mean of `x` over the row. That of an empty row is NaN.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> mean(detail::Dual<Acc, Kind> x) {
  return detail::reduced(detail::Reducer::mean, x);
}

/// The largest `x` of the row, or NaN if one is. That of an empty row is minus infinity. Equal
/// elements share the derivative.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> amax(detail::Dual<Acc, Kind> x) {
  return detail::reduced(detail::Reducer::amax, x);
}

/// The smallest `x` of the row, or NaN if one is. That of an empty row is infinity. Equal elements
/// share the derivative.
template <class Acc, detail::Family Kind>
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD detail::Dual<Acc, Kind> amin(detail::Dual<Acc, Kind> x) {
  return detail::reduced(detail::Reducer::amin, x);
}

OPWRIGHT_END_NAMESPACE
