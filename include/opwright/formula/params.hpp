// The parameters of a formula: `auto` tensors, tensors of a fixed dtype, and scalars.
#pragma once

#include <cstddef>
#include <type_traits>

#include <opwright/formula/dual.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What an element of a fixed dtype computes as. A float holds each integer of 16 bits.
template <class U>
using FixedElement = std::conditional_t<
    std::is_same_v<U, bool>, Truth,
    Dual<std::conditional_t<sizeof(U) <= 2 || std::is_same_v<U, float>, float, double>,
         Family::fixed>>;

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// A tensor of a formula whose dtype is `U`, whatever that of the `auto` tensors is. Its element
/// converts where it meets one of theirs. Bools and integers get no gradient.
///
///     OPWRIGHT_ELEMENTWISE(fill, (auto x, ow::Of<bool> mask)) { return ow::where(mask, 0, x); }
template <class U>
struct Of : detail::FixedElement<U> {
  static_assert(detail::Number<U> && detail::kDType<U> != OPWRIGHT_NO_DTYPE,
                "opwright: ow::Of takes bool, an integer type or a floating-point type");

  Of() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): so that it can be assigned to.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Of(detail::FixedElement<U> element)
      : detail::FixedElement<U>(element) {}
};

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

inline constexpr size_t kMostFormulaInputs = 12;

/// Stands for an `auto` parameter.
struct AutoTensor {};

/// Describes a parameter. This is for a scalar.
template <class Param>
struct FormulaParam {
  static constexpr bool kIsTensor = false;
  static constexpr bool kHasSlope = false;
  template <class T>
  using Stored = void;
};

template <>
struct FormulaParam<AutoTensor> {
  static constexpr bool kIsTensor = true;
  static constexpr bool kHasSlope = true;
  template <class T>
  using Stored = T;
};

template <class U>
struct FormulaParam<Of<U>> {
  static constexpr bool kIsTensor = true;
  static constexpr bool kHasSlope = !std::is_integral_v<U>;
  template <class T>
  using Stored = U;
};

template <class Param>
concept FitsFormula =
    FormulaParam<Param>::kIsTensor || std::is_arithmetic_v<Param> || std::is_enum_v<Param> ||
    (OptionalType<Param> && std::is_arithmetic_v<typename Param::value_type>);

template <class... Ps>
TypeList<std::remove_cvref_t<Ps>...> plain_params(void (*signature)(Ps...));

/// Each `auto` is a template parameter, so this tries more of them until they fit, or are too many.
template <class Source, class T, class... Inputs>
constexpr auto formula_params() {
  if constexpr (requires { plain_params(&Source::template signature<T, Inputs...>); }) {
    return decltype(plain_params(&Source::template signature<T, Inputs...>))();
  } else if constexpr (sizeof...(Inputs) <= kMostFormulaInputs) {
    return formula_params<Source, T, Inputs..., AutoTensor>();
  } else {
    return TypeList<Inputs...>();
  }
}

template <class Source, class T = float16>
using FormulaParams = decltype(formula_params<Source, T>());

/// Refuses parameters that no formula can have.
template <class Source, class... Ps>
constexpr bool check_formula_params(TypeList<Ps...> /*params*/) {
  static_assert((std::is_same_v<Ps, AutoTensor> || ...),
                "opwright: a formula needs a tensor. Declare it as `auto`");
  static_assert((size_t{0} + ... + FormulaParam<Ps>::kIsTensor) <= kMostFormulaInputs,
                "opwright: a formula takes at most 12 tensors");
  static_assert((FitsFormula<Ps> && ...),
                "opwright: a formula takes `auto` for each tensor, or ow::Of for one of a fixed "
                "dtype, and else numbers, bools, enums or optional numbers. For more, write an "
                "OPWRIGHT_KERNEL");
  static_assert(
      std::is_same_v<TypeList<Ps...>, FormulaParams<Source, double>>,
      "opwright: an op has one schema, so no scalar's type can depend on T. Take a double");
  return true;
}

OPWRIGHT_END_DETAIL
