// The macro that declares an elementwise op, and the three kernels that it makes of the formula.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include <opwright/elementwise/cpu.hpp>
#include <opwright/elementwise/cuda.hpp>
#include <opwright/kernel/macros.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class... Ps>
TypeList<std::remove_cvref_t<Ps>...> plain_params(void (*signature)(Ps...));

/// The parameters of a formula. Each `auto` is a template parameter, so this tries more of them
/// until they fit, or are too many.
template <class Source, class T, class... Inputs>
constexpr auto formula_params() {
  if constexpr (requires { plain_params(&Source::template signature<T, Inputs...>); }) {
    return decltype(plain_params(&Source::template signature<T, Inputs...>))();
  } else if constexpr (sizeof...(Inputs) <= kMostFormulaInputs) {
    return formula_params<Source, T, Inputs..., FormulaInput>();
  } else {
    return TypeList<Inputs...>();
  }
}

template <class Source, class T = float16>
using FormulaParams = decltype(formula_params<Source, T>());

template <class Param>
concept FormulaParam =
    std::is_same_v<Param, FormulaInput> || std::is_arithmetic_v<Param> || std::is_enum_v<Param> ||
    (OptionalType<Param> && std::is_arithmetic_v<typename Param::value_type>);

/// A step of a formula, as a portable kernel. It takes the formula's parameters, and then the
/// step's further tensors, which `Further` counts.
template <class Source, class Step, class Params, class Further>
struct StepKernel;

template <class Source, class StepType, class... Ps, size_t... Further>
struct StepKernel<Source, StepType, TypeList<Ps...>, std::index_sequence<Further...>> {
  static_assert(kInputCount<Ps...> > 0, "opwright: a formula needs a tensor. Declare it as `auto`");
  static_assert(kInputCount<Ps...> <= kMostFormulaInputs,
                "opwright: a formula takes at most 12 tensors");
  static_assert((FormulaParam<Ps> && ...),
                "opwright: a formula takes `auto` for each tensor, and else numbers, bools, enums "
                "or optional numbers. For more, write an OPWRIGHT_KERNEL");

  using Step = StepType;
  using Devices = typename Source::Devices;

  template <class Param, class T>
  using Own = std::conditional_t<kInputCount<Param> == 1, ElementwiseView<const T>, Param>;
  template <size_t Nth, class T>
  using Added =
      ElementwiseView<std::conditional_t<(kInputCount<Ps...> + Nth < Step::kInputs), const T, T>>;

  template <class T>
  static void signature(Own<Ps, T>..., Added<Further, T>...);

  template <class T, class Context>
  static void run(Context ctx, const Own<Ps, T>&... own, const Added<Further, T>&... added) {
    constexpr size_t kTensors = Step::kInputs + Step::kResults;
    NestedTensor tensors[kTensors];  // NOLINT(modernize-avoid-c-arrays)
    NestedTensor* next = tensors;
    (collect(next, own), ...);
    (collect(next, added), ...);
    if (Nest(tensors[0].sizes).count == 0) return;
    const Formula<Source, T, std::index_sequence_for<Ps...>, Ps...> formula{{Ps(own)}...};
    run_elementwise<Step, T>(ctx, formula, tensors, std::make_index_sequence<kTensors>());
  }

 private:
  template <class Argument>
  static void collect(NestedTensor*& next, [[maybe_unused]] const Argument& argument) {
    if constexpr (std::is_base_of_v<NestedTensor, Argument>) *next++ = argument;
  }
};

template <class... Ps>
std::make_index_sequence<kInputCount<Ps...>> inputs_of(TypeList<Ps...> params);

template <class Source, template <size_t...> class Step, class Inputs>
struct StepOf;

template <class Source, template <size_t...> class Step, size_t... Nth>
struct StepOf<Source, Step, std::index_sequence<Nth...>> {
  using Sized = Step<Nth...>;
  using Further = std::make_index_sequence<Sized::kInputs + Sized::kResults - sizeof...(Nth)>;
  using Kernel = StepKernel<Source, Sized, FormulaParams<Source>, Further>;
};

template <class Source, template <size_t...> class Step>
using StepKernelOf =
    typename StepOf<Source, Step, decltype(inputs_of(FormulaParams<Source>()))>::Kernel;

/// A derivative of a formula. It is bound by position, so it needs no names.
template <class Source, template <size_t...> class Step>
struct DerivedKernel : StepKernelOf<Source, Step>, NoText {
  static constexpr bool kOnlyForReals = true;
};

/// What OPWRIGHT_ELEMENTWISE declares.
template <class Source>
struct ElementwiseOp : StepKernelOf<Source, ValueStep>, Callable<ElementwiseOp<Source>> {
  static_assert(
      std::is_same_v<FormulaParams<Source>, FormulaParams<Source, double>>,
      "opwright: an op has one schema, so no scalar's type can depend on T. Take a double");

  using Backward = DerivedKernel<Source, BackwardStep>;
  using Jvp = DerivedKernel<Source, JvpStep>;

  static constexpr std::string_view name = Source::name;
  static constexpr std::string_view text = Source::text;
  static constexpr const char* file = Source::file;
  static constexpr uint32_t line = Source::line;
  static constexpr size_t kUnwrittenParams = 1;  // The result.
};

OPWRIGHT_END_DETAIL

/// Declares the op `name` by a formula for one element, which follows and returns it. Each `auto`
/// parameter is a tensor. The op broadcasts, takes any layout, and has a backward and a jvp.
///
///     OPWRIGHT_ELEMENTWISE(swiglu, (auto gate, auto up)) { return gate * ow::sigmoid(gate) * up; }
// NOLINTBEGIN(bugprone-macro-parentheses): it is built like OPWRIGHT_KERNEL.
#define OPWRIGHT_ELEMENTWISE(name, parameters) OPWRIGHT_DETAIL_ELEMENTWISE(name, parameters)

#define OPWRIGHT_DETAIL_ELEMENTWISE(id, parameters)                                                \
  struct opwright_tag_##id {};                                                                     \
  OPWRIGHT_DETAIL_BEGIN_UNUSED                                                                     \
  namespace {                                                                                      \
  struct opwright_formula_##id {                                                                   \
    OPWRIGHT_DETAIL_DESCRIBE(id, parameters)                                                       \
    using Devices = ::opwright::detail::EveryDevice;                                               \
    template <class T>                                                                             \
    [[maybe_unused]] static void signature parameters;                                             \
    template <class T, class Element, class... Args>                                               \
    OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static Element evaluate(Args... args) {                       \
      return opwright_formula<T, Element>(opwright_tag_##id{}, args...);                           \
    }                                                                                              \
  };                                                                                               \
  }                                                                                                \
  OPWRIGHT_DETAIL_END_UNUSED                                                                       \
  [[maybe_unused]] static constexpr ::opwright::detail::ElementwiseOp<opwright_formula_##id> id{}; \
  template <class T, class OpwrightElement>                                                        \
  OPWRIGHT_HD static OpwrightElement opwright_formula(                                             \
      opwright_tag_##id OPWRIGHT_DETAIL_AFTER_COMMA parameters)
// NOLINTEND(bugprone-macro-parentheses)
