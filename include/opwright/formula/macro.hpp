// The macros that declare an op by a formula.
#pragma once

#include <opwright/formula/derivatives.hpp>
#include <opwright/formula/reductions.hpp>
#include <opwright/formula/step_kernel.hpp>

/// Declares the op `name` by a formula for one element, which follows and returns it. Each `auto`
/// parameter is a tensor. The op broadcasts, takes any layout, and has a backward and a jvp.
///
///     OPWRIGHT_ELEMENTWISE(swiglu, (auto gate, auto up)) { return gate * ow::sigmoid(gate) * up; }
#define OPWRIGHT_ELEMENTWISE(name, parameters) OPWRIGHT_DETAIL_FORMULA(false, name, parameters)

/// Like OPWRIGHT_ELEMENTWISE, for a formula that also reduces along the last dimension, with
/// `ow::sum`, `mean`, `amax` and `amin`.
///
///     OPWRIGHT_ROWWISE(normalize, (auto x)) { return x * ow::rsqrt(ow::sum(x * x)); }
#define OPWRIGHT_ROWWISE(name, parameters) OPWRIGHT_DETAIL_FORMULA(true, name, parameters)

// It is built like OPWRIGHT_KERNEL. The body is constexpr only for `result_kinds`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPWRIGHT_DETAIL_FORMULA(is_rowwise, id, parameters)                                    \
  struct opwright_tag_##id {};                                                                 \
  OPWRIGHT_DETAIL_BEGIN_UNUSED                                                                 \
  namespace {                                                                                  \
  struct opwright_formula_##id {                                                               \
    OPWRIGHT_DETAIL_DESCRIBE(id, parameters)                                                   \
    using Devices = ::opwright::detail::EveryDevice;                                           \
    [[maybe_unused]] static constexpr bool kIsRowwise = is_rowwise;                            \
    template <class T>                                                                         \
    [[maybe_unused]] static void signature parameters;                                         \
    template <class T, class Outcome, class... Args>                                           \
    OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static constexpr Outcome evaluate(Args... args) {         \
      return opwright_body_##id<T, Outcome>(opwright_tag_##id{}, args...);                     \
    }                                                                                          \
  };                                                                                           \
  }                                                                                            \
  OPWRIGHT_DETAIL_END_UNUSED                                                                   \
  [[maybe_unused]] static constexpr ::opwright::detail::FormulaOp<opwright_formula_##id> id{}; \
  template <class T, class OpwrightOutcome>                                                    \
  OPWRIGHT_HD static constexpr OpwrightOutcome opwright_body_##id(                             \
      opwright_tag_##id OPWRIGHT_DETAIL_AFTER_COMMA parameters)
// NOLINTEND(bugprone-macro-parentheses)
