// The three portable kernels that are made of a formula.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include <opwright/formula/cpu_elementwise.hpp>
#include <opwright/formula/cpu_rowwise.hpp>
#include <opwright/formula/cuda_elementwise.hpp>
#include <opwright/formula/cuda_rowwise.hpp>
#include <opwright/kernel/macros.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A step for one dtype. It takes the formula's parameters, and then the step's other tensors.
template <class Step, class Written, class = typename Step::Further, class = typename Step::Results>
struct StepCall;

template <class Step, class... Ps, class... Further, class... Results>
struct StepCall<Step, TypeList<Ps...>, TypeList<Further...>, TypeList<Results...>> {
  using Formula = typename Step::Formula;

  template <class Param>
  using Own = std::conditional_t<FormulaParam<Param>::kIsTensor,
                                 typename Formula::template InputFor<Param>, Param>;
  using Params = TypeList<Own<Ps>..., typename Further::Input..., Results...>;

  template <class Context>
  static void run(Context ctx, const Own<Ps>&... own, const typename Further::Input&... further,
                  const Results&... results) {
    NestedTensor tensors[Step::kCount];  // NOLINT(modernize-avoid-c-arrays)
    NestedTensor* next = tensors;
    (collect(next, own), ...);
    ((*next++ = further), ...);
    ((*next++ = results), ...);
    const Nest nest(tensors[0].sizes, Formula::kIsRowwise);
    // Empty rows still have their reductions.
    if ((Results::kIsPerRow || ...) ? Nest(nest.sizes + 1).count == 0 : nest.count == 0) return;
    for (size_t k = Step::kInputs; Step::kMaySum && k < Step::kCount; ++k) {
      tensors[k].is_sum =
          tensors[k].data != nullptr && nest.count_of(tensors[k].strides) < nest.count;
    }
    const Formula formula(own...);
    if constexpr (!Formula::kIsRowwise) {
      run_elementwise<Step>(ctx, formula, tensors, typename Step::Inputs(), TypeList<Results...>());
    } else if constexpr (std::is_floating_point_v<typename Formula::Acc>) {
      // A GPU could only assert. This raises for all misuse that does not depend on the data.
      formula.survey(KnownRow(nest.sizes[0]), Pass::kLast);
      run_rowwise<Step>(ctx, formula, tensors, typename Step::Inputs(), TypeList<Results...>());
    } else {
      static_assert(!Formula::kIsRowwise,
                    "opwright: a rowwise formula computes with real numbers. List only "
                    "floating-point types in .dtypes<>(), and take integers as ow::Of");
    }
  }

 private:
  template <class Argument>
  static void collect(NestedTensor*& next, [[maybe_unused]] const Argument& argument) {
    if constexpr (std::is_base_of_v<NestedTensor, Argument>) *next++ = argument;
  }
};

/// Names a step. What it takes is known only once the compiler has read the formula's body.
template <Goal Sought>
struct StepName {
  static constexpr const char* kName = Sought == Goal::value      ? "formula"
                                       : Sought == Goal::gradient ? "backward"
                                                                  : "jvp";
  template <class Formula>
  using Of = std::conditional_t<
      Sought == Goal::value, ValueStep<Formula>,
      std::conditional_t<Sought == Goal::gradient, BackwardStep<Formula>, JvpStep<Formula>>>;
};

template <class Source, Goal Sought>
struct StepKernel {
  using Step = StepName<Sought>;
  using Devices = typename Source::Devices;

  template <class T>
  using For = StepCall<typename Step::template Of<Formula<Source, T>>, FormulaParams<Source>>;

  template <class T, class Context, class... Args>
  static void run(Context ctx, const Args&... args) {
    For<T>::run(ctx, args...);
  }

  /// Calls `add(kind, key)` for each option that tells a host about the formula.
  static void describe(const auto& add) {
    [&]<class... Ps>(TypeList<Ps...> /*params*/) {
      size_t position = 0;
      for (const bool is_discrete :
           {(FormulaParam<Ps>::kIsTensor && !FormulaParam<Ps>::kHasSlope)...}) {
        if (is_discrete) add(OPWRIGHT_OPTION_DISCRETE, concat({position}));
        ++position;
      }
    }(FormulaParams<Source>());
    if (Source::kIsRowwise) add(OPWRIGHT_OPTION_ROWWISE, "");
    add(OPWRIGHT_OPTION_ELEMENTWISE, Step::kName);
  }
};

/// A derivative of a formula. It is bound by position, so it needs no names.
template <class Source, Goal Sought>
struct DerivedKernel : StepKernel<Source, Sought>, NoText {
  static constexpr bool kOnlyForReals = true;
};

/// What the macros declare.
template <class Source>
struct FormulaOp : StepKernel<Source, Goal::value>, Callable<FormulaOp<Source>> {
  static_assert(check_formula_params<Source>(FormulaParams<Source>()));

  using Backward = DerivedKernel<Source, Goal::gradient>;
  using Jvp = DerivedKernel<Source, Goal::tangent>;

  static constexpr std::string_view name = Source::name;
  static constexpr std::string_view text = Source::text;
  static constexpr const char* file = Source::file;
  static constexpr uint32_t line = Source::line;

  /// The results.
  static constexpr size_t unwritten_params() { return Formula<Source, float16>::kResults; }
};

OPWRIGHT_END_DETAIL
