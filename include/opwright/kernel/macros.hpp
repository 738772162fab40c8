// The macros that declare a portable kernel.
#pragma once

#include <cstdint>
#include <string_view>

#include <opwright/kernel/context.hpp>
#include <opwright/kernel/cpu_lambda.hpp>
#include <opwright/signature/declared.hpp>
#include <opwright/signature/erase.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The devices that a kernel's body can be compiled for.
template <Device... Devices>
struct CompiledFor {
  static constexpr bool has(Device device) { return ((device == Devices) || ...); }
};

using CpuOnly = CompiledFor<Device::cpu>;
using CudaOnly = CompiledFor<Device::cuda>;
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
using EveryDevice = CompiledFor<Device::cpu, Device::cuda>;
#else
using EveryDevice = CpuOnly;
#endif

template <class T>
concept PortableKernel = requires { typename T::Devices; };

/// A plain function whose first parameter is a Context, in the form that the macros declare.
template <auto Function, class Params = typename FunctionTraits<decltype(Function)>::Params>
struct FunctionKernel {};

template <auto Function, Device Where, class... Ps>
struct FunctionKernel<Function, TypeList<Context<Where>, Ps...>> : NoText {
  using Devices = CompiledFor<Where>;

  template <class T>
  static void signature(Ps...);

  template <class T>
  static void run(Context<Where> ctx, Ps... args) {
    Function(ctx, static_cast<Ps&&>(args)...);
  }
};

template <auto Function, Device Where, class... Ps>
struct FunctionKernel<Function, TypeList<const Context<Where>&, Ps...>>
    : FunctionKernel<Function, TypeList<Context<Where>, Ps...>> {};

}  // namespace detail
OPWRIGHT_END_NAMESPACE

/// Declares the portable kernel `name`. Its body follows, and sees `T` and `ctx`. A C++ compiler
/// builds it for the CPU, and nvcc for the CPU and CUDA.
///
///     OPWRIGHT_KERNEL(twice, (In<T, "..."> x, Out<T, "..."> out)) {
///       ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = 2 * x[i]; });
///     }
#define OPWRIGHT_KERNEL(name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(EveryDevice, false, (T), name, parameters)

/// Like OPWRIGHT_KERNEL, for a body that only the CPU can run.
#define OPWRIGHT_CPU_KERNEL(name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(CpuOnly, false, (T), name, parameters)

/// Like OPWRIGHT_KERNEL, for a body that launches CUDA kernels on `ctx.stream()`.
#define OPWRIGHT_CUDA_KERNEL(name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(CudaOnly, false, (T), name, parameters)

/// Like OPWRIGHT_KERNEL, with up to four type variables in place of `T`. One that no input fixes
/// becomes the argument `out_dtype`.
///
///     OPWRIGHT_KERNEL_TEMPLATE((T, I), take, (In<T, "n"> x, In<I, "k"> ids, Out<T, "k"> out)) {
#define OPWRIGHT_KERNEL_TEMPLATE(variables, name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(EveryDevice, true, variables, name, parameters)

/// Like OPWRIGHT_KERNEL_TEMPLATE, for a body that only the CPU can run.
#define OPWRIGHT_CPU_KERNEL_TEMPLATE(variables, name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(CpuOnly, true, variables, name, parameters)

/// Like OPWRIGHT_KERNEL_TEMPLATE, for a body that launches CUDA kernels on `ctx.stream()`.
#define OPWRIGHT_CUDA_KERNEL_TEMPLATE(variables, name, parameters) \
  OPWRIGHT_DETAIL_KERNEL(CudaOnly, true, variables, name, parameters)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPWRIGHT_DETAIL_UNPACK(...) __VA_ARGS__
#define OPWRIGHT_DETAIL_COUNT(...) OPWRIGHT_DETAIL_FIFTH(__VA_ARGS__, 4, 3, 2, 1, 0)
#define OPWRIGHT_DETAIL_FIFTH(a, b, c, d, fifth, ...) fifth
#define OPWRIGHT_DETAIL_CLASSES(...) \
  OPWRIGHT_DETAIL_JOIN(OPWRIGHT_DETAIL_CLASSES_, OPWRIGHT_DETAIL_COUNT(__VA_ARGS__))(__VA_ARGS__)
#define OPWRIGHT_DETAIL_CLASSES_1(a) class a
#define OPWRIGHT_DETAIL_CLASSES_2(a, b) class a, class b
#define OPWRIGHT_DETAIL_CLASSES_3(a, b, c) class a, class b, class c
#define OPWRIGHT_DETAIL_CLASSES_4(a, b, c, d) class a, class b, class c, class d
#define OPWRIGHT_DETAIL_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

// A function cannot be declared and then defined with the same defaults. So `signature` is never
// defined and only gives the types, and `run` finds the body, which comes later, by its tag.
// Bodies are no overloads, since nvcc would instantiate the views of each with the types of all.
// Internal linkage lets two files use one name.
#define OPWRIGHT_DETAIL_KERNEL(devices, is_template, variables, id, parameters)                   \
  struct opwright_tag_##id {};                                                                    \
  OPWRIGHT_DETAIL_BEGIN_UNUSED                                                                    \
  namespace {                                                                                     \
  struct OPWRIGHT_DETAIL_HIDDEN opwright_op_##id                                                  \
      : ::opwright::detail::Callable<opwright_op_##id> {                                          \
    OPWRIGHT_DETAIL_DESCRIBE(id, parameters)                                                      \
    using Devices = ::opwright::detail::devices;                                                  \
    [[maybe_unused]] static constexpr bool kIsForEveryDevice =                                    \
        ::std::string_view(#devices) == "EveryDevice";                                            \
    [[maybe_unused]] static constexpr bool kIsTemplate = is_template;                             \
    [[maybe_unused]] static constexpr int kVariableCount = OPWRIGHT_DETAIL_COUNT variables;       \
    template <OPWRIGHT_DETAIL_CLASSES variables>                                                  \
    [[maybe_unused]] static void signature parameters;                                            \
    template <OPWRIGHT_DETAIL_CLASSES variables, class OpwrightContext, class... OpwrightArgs>    \
    static void run(OpwrightContext ctx, OpwrightArgs&&... args) {                                \
      opwright_body_##id<OPWRIGHT_DETAIL_UNPACK variables>(opwright_tag_##id{}, ctx,              \
                                                           static_cast<OpwrightArgs&&>(args)...); \
    }                                                                                             \
  };                                                                                              \
  }                                                                                               \
  OPWRIGHT_DETAIL_END_UNUSED                                                                      \
  [[maybe_unused]] static constexpr opwright_op_##id id{};                                        \
  template <OPWRIGHT_DETAIL_CLASSES variables, class OpwrightContext>                             \
  static void opwright_body_##id(                                                                 \
      opwright_tag_##id,                                                                          \
      [[maybe_unused]] const OpwrightContext ctx OPWRIGHT_DETAIL_AFTER_COMMA parameters)
// NOLINTEND(bugprone-macro-parentheses)
