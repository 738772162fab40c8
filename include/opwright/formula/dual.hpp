// The number that a formula computes with: a value, and its slope along one direction.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/formula/pass.hpp>

#define OPWRIGHT_DETAIL_FRIEND OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD friend

OPWRIGHT_BEGIN_DETAIL

/// What a number is made of.
enum class Family : uint8_t {
  elementwise,  // An `auto` tensor, in that kind of formula.
  rowwise,
  fixed,  // Only tensors of a fixed dtype. It converts where it meets an `auto` tensor.
};

struct Truth;

/// Any other number converts to it, so a formula computes in `Acc` whatever its literals are.
template <class Acc, Family Kind>
struct Dual {
  using Value = Acc;
  using OwnTrail = std::conditional_t<Kind == Family::elementwise, NoTrail, Trail>;
  using Compared = std::conditional_t<Kind == Family::elementwise, bool, Truth>;

  Dual() = default;
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual(Acc number, Slope<Acc> rate, OwnTrail origin)
      : slope(rate), value(number), trail(origin) {}

  // NOLINTBEGIN(google-explicit-constructor)
  template <Number Constant>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual(Constant number) : value(static_cast<Acc>(number)) {
    static_assert(std::is_floating_point_v<Acc> || std::is_integral_v<Constant>,
                  "opwright: with an integer dtype, a formula would cut this real number to an "
                  "integer. List only floating-point types in .dtypes<>()");
  }

  template <class Other>
    requires(Kind != Family::fixed || sizeof(Other) < sizeof(Acc))
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Dual(Dual<Other, Family::fixed> other)
      : Dual(Dual(other.value).value, other.slope.template as<Acc>(), other.trail) {}
  // NOLINTEND(google-explicit-constructor)

  template <Number Plain>
  OPWRIGHT_HD explicit operator Plain() const {
    static_assert(!Number<Plain>,
                  "opwright: a tensor in a formula is no plain number, which would lose its "
                  "derivative. Keep it in `auto` variables, and use the functions in opwright::");
    return {};
  }

  /// `compute(value)`, which a rowwise formula need not repeat in each pass.
  template <class Compute>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Acc costly(const Compute& compute) const {
    const auto result = [&]() OPWRIGHT_DETAIL_THIN {
      return trail.rounded(Dual(compute(value)).value);
    };
    if constexpr (Kind == Family::rowwise) {
      if (trail.varies) return trail.pass->template kept<Acc>(result);
    }
    return result();
  }

  OPWRIGHT_DETAIL_FRIEND Dual operator+(Dual a) { return a; }
  OPWRIGHT_DETAIL_FRIEND Dual operator-(Dual a) { return {-a.value, a.slope * Acc(-1), a.trail}; }

  OPWRIGHT_DETAIL_FRIEND Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.slope + b.slope, a.trail | b.trail};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.slope + b.slope * Acc(-1), a.trail | b.trail};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator*(Dual a, Dual b) {
    const OwnTrail both = a.trail | b.trail;
    return {both.rounded(a.value * b.value), a.slope * b.value + b.slope * a.value, both};
  }
  OPWRIGHT_DETAIL_FRIEND Dual operator/(Dual a, Dual b) {
    static_assert(std::is_floating_point_v<Acc>,
                  "opwright: a formula cannot divide integers, which fails for a divisor of 0. "
                  "List only floating-point types in .dtypes<>()");
    const Acc inverse = 1 / b.value;
    return {a.value / b.value, (a.slope + b.slope * -(a.value * inverse)) * inverse,
            a.trail | b.trail};
  }

  OPWRIGHT_DETAIL_FRIEND Dual& operator+=(Dual& a, Dual b) { return a = a + b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator-=(Dual& a, Dual b) { return a = a - b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator*=(Dual& a, Dual b) { return a = a * b; }
  OPWRIGHT_DETAIL_FRIEND Dual& operator/=(Dual& a, Dual b) { return a = a / b; }

  OPWRIGHT_DETAIL_FRIEND Compared operator==(Dual a, Dual b) {
    return a.says(a.value == b.value, b);
  }
  OPWRIGHT_DETAIL_FRIEND Compared operator!=(Dual a, Dual b) {
    return a.says(a.value != b.value, b);
  }
  OPWRIGHT_DETAIL_FRIEND Compared operator<(Dual a, Dual b) { return a.says(a.value < b.value, b); }
  OPWRIGHT_DETAIL_FRIEND Compared operator<=(Dual a, Dual b) {
    return a.says(a.value <= b.value, b);
  }
  OPWRIGHT_DETAIL_FRIEND Compared operator>(Dual a, Dual b) { return b < a; }
  OPWRIGHT_DETAIL_FRIEND Compared operator>=(Dual a, Dual b) { return b <= a; }

  // In this order no two floats are adjacent. Clang would pass those as a small vector, and then
  // not vectorise the loop.
  Slope<Acc> slope;
  Acc value = 0;
  OwnTrail trail;

 private:
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Compared says(bool holds, [[maybe_unused]] Dual other) const {
    if constexpr (Kind == Family::elementwise) {
      return holds;
    } else {
      return {holds, trail | other.trail};
    }
  }
};

/// The outcome of a comparison, and the number 0 or 1. Unlike a bool, it knows whether it varies
/// along the row, and so whether a branch on it parts the elements.
struct Truth : Dual<double, Family::fixed> {
  Truth() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Truth(bool truth, Trail origin = {})
      : Dual(truth, {}, origin) {}

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD bool holds() const { return value != 0; }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD explicit operator bool() const {
    if (trail.varies) trail.pass->note_branch();
    return holds();
  }

  OPWRIGHT_DETAIL_FRIEND Truth operator!(Truth a) { return {!a.holds(), a.trail}; }
};

template <class... Ts>
concept Truths = (FormulaNumber<Ts> || ...) &&
                 ((std::is_base_of_v<Truth, Ts> || std::is_same_v<Ts, bool>) && ...);

// These compute both sides, so they are no branch.
#define OPWRIGHT_DETAIL_LOGIC(operation, on_bits)                                    \
  template <class Left, class Right>                                                 \
    requires Truths<Left, Right>                                                     \
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Truth operator operation(Left a, Right b) {     \
    const auto bit = [](Truth side) { return static_cast<uint32_t>(side.holds()); }; \
    return {(bit(a) on_bits bit(b)) != 0, Truth(a).trail | Truth(b).trail};          \
  }
OPWRIGHT_DETAIL_LOGIC(&&, &)
OPWRIGHT_DETAIL_LOGIC(||, |)
OPWRIGHT_DETAIL_LOGIC(&, &)
OPWRIGHT_DETAIL_LOGIC(|, |)
#undef OPWRIGHT_DETAIL_LOGIC

/// The Dual that arithmetic on these gives.
template <class... Ts>
  requires(FormulaNumber<Ts> || ...)
using DualOf = decltype(+(... + Ts()));

OPWRIGHT_END_DETAIL

#undef OPWRIGHT_DETAIL_FRIEND
