// Compiles a kernel for the element types and devices that a definition asks for.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include <opwright/define/registry.hpp>
#include <opwright/define/types.hpp>
#include <opwright/kernel/entry.hpp>
#include <opwright/kernel/macros.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Erases what only a host understands: functions on its tensors, and its enums.
/// <opwright/torch.hpp> defines it.
template <class T>
struct HostPart;

template <class T>
concept HasHostPart = requires { sizeof(HostPart<T>); };

/// Stands in for a HostPart that does not exist, so that one error is all there is.
struct NoHostPart {
  using Signature = detail::Signature<NoText, PortableStyle, TypeList<>>;
  static Payload payload(const auto& /*function*/) { return {}; }
  static void add_fake(Declaration* /*to*/, const auto& /*rule*/) {}
  static std::string_view text(const auto& /*key*/) { return {}; }
};

template <class T>
constexpr auto host_part() {
  static_assert(HasHostPart<T>,
                "opwright: this is neither a portable kernel nor an ATen function. For ATen "
                "functions, include <opwright/torch.hpp>; write a lambda as +[](...) {...}");
  return std::conditional_t<HasHostPart<T>, HostPart<T>, NoHostPart>{};
}

template <class Kernel>
constexpr auto signature_type() {
  if constexpr (PortableKernel<Kernel>) {
    return PortableSignature<Kernel>{};
  } else {
    return typename decltype(host_part<Kernel>())::Signature{};
  }
}

template <class Kernel>
using SignatureOf = decltype(signature_type<Kernel>());

/// The derivative of a formula, which has no instance for an integer type.
template <class Kernel>
concept OnlyForReals = Kernel::kOnlyForReals;

/// The instances of a portable kernel that one builder call asks for.
template <class Kernel, class Devices, opwright_option_kind Kind>
struct Variants;

template <class Kernel, Device... Devices, opwright_option_kind Kind>
struct Variants<Kernel, CompiledFor<Devices...>, Kind> {
  using Signature = PortableSignature<Kernel>;

  /// Adds an instance per choice. With none, that is all there is to a kernel without `T`.
  template <class... Choices>
  static void add([[maybe_unused]] Declaration* to, TypeList<Choices...> /*choices*/) {
    if constexpr (!Signature::kValid || (sizeof...(Choices) == 0 && OnlyForReals<Kernel>)) {
      return;
    } else if constexpr (sizeof...(Choices) == 0 && !kIsGeneric<Kernel>) {
      add_one(to, TypeList<float, float, float, float>(), VariablesOf<Kernel>());
    } else if constexpr (sizeof...(Choices) == 0) {
      // An entry without a kernel lets the host see that .dtypes<>() never followed.
      (add_option(to, Kind, kName<Devices>, {}, {&Signature::value}), ...);
    } else if constexpr (kIsGeneric<Kernel>) {
      (add_one(to, Choices(), VariablesOf<Kernel>()), ...);
    }
#ifdef __HIP__
    add_option(to, OPWRIGHT_OPTION_HIP);
#endif
  }

  /// A derivative may have fewer variables than its op, and then takes the first ones.
  template <class T, class... Ts, size_t... Each>
  static void add_one([[maybe_unused]] Declaration* to, TypeList<T, Ts...> /*choice*/,
                      std::index_sequence<Each...> /*variables*/) {
    constexpr bool kHasAll = sizeof...(Each) <= 1 + sizeof...(Ts);
    constexpr bool kFitsFormula = !IsFormula<Kernel> || !is_complex(kDType<T>);
    static_assert(kHasAll,
                  "opwright: give one list for each type variable, as in "
                  ".dtypes<ow::Types<float, double>, ow::Types<int32_t, int64_t>>()");
    // Its derivatives need not say so again.
    static_assert(kFitsFormula || OnlyForReals<Kernel>,
                  "opwright: a formula takes no complex numbers. Write an OPWRIGHT_KERNEL");
    if constexpr (kHasAll && kFitsFormula && (!OnlyForReals<Kernel> || is_floating(kDType<T>))) {
      using Choice = TypeList<typename TypeAt<Each, T, Ts...>::type...>;
      using Params = KernelParams<Kernel, typename TypeAt<Each, T, Ts...>::type...>;
      (add_option(to, Kind, kName<Devices>, {},
                  {&Signature::value, &EntryPoint<Kernel, Choice, Devices, Params>::value}),
       ...);
    }
  }

  template <Device Where>
  static constexpr std::string_view kName = name_of(Where);
};

struct NoVariants {
  static void add(Declaration* /*to*/, auto /*choices*/) {}
};

/// Adds what the host must know of a portable kernel beyond its signature.
template <class Kernel>
void describe_body(Declaration* to) {
  if constexpr (IsFormula<Kernel>) {
    Kernel::describe(
        [&](opwright_option_kind kind, std::string_view key) { add_option(to, kind, key); });
  }
  if constexpr (requires { requires Kernel::kIsTemplate; }) {
    for (const size_t position : free_results<Kernel>(VariablesOf<Kernel>())) {
      if (position != SIZE_MAX) add_option(to, OPWRIGHT_OPTION_OUT_DTYPE, concat({position}));
    }
  }
}

/// Adds the function that a definition is made from. Returns what `.dtypes<>()` must compile.
template <class Kernel>
auto add_body(Declaration* to, const Kernel& kernel) {
#ifdef OPWRIGHT_DEBUG
  add_option(to, OPWRIGHT_OPTION_DEBUG);
#endif
  if constexpr (PortableKernel<Kernel>) {
    using Body = Variants<Kernel, typename Kernel::Devices, OPWRIGHT_OPTION_BODY>;
    Body::add(to, TypeList<>());
    describe_body<Kernel>(to);
    return Body{};
  } else {
    add_option(to, OPWRIGHT_OPTION_BODY, kCpu.name, {}, host_part<Kernel>().payload(kernel));
    if constexpr (requires { HostPart<Kernel>::name_types(to); }) HostPart<Kernel>::name_types(to);
    return NoVariants{};
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
