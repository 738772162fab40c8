// Compiles a kernel for the element types and devices that a definition asks for.
#pragma once

#include <string_view>
#include <type_traits>

#include <opwright/define/registry.hpp>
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

  /// Adds an instance per type. With no types, that is all there is to a kernel without `T`.
  template <class... Ts>
  static void add([[maybe_unused]] Declaration* to) {
    if constexpr (!Signature::kValid || (sizeof...(Ts) == 0 && OnlyForReals<Kernel>)) {
      return;
    } else if constexpr (sizeof...(Ts) == 0 && !kIsGeneric<Kernel>) {
      add_one<float>(to);
    } else if constexpr (sizeof...(Ts) == 0) {
      // An entry without a kernel lets the host see that .dtypes<>() never followed.
      (add_option(to, Kind, kName<Devices>, {}, {&Signature::value}), ...);
    } else if constexpr (kIsGeneric<Kernel>) {
      (add_one<Ts>(to), ...);
    }
  }

  template <class T>
  static void add_one([[maybe_unused]] Declaration* to) {
    if constexpr (!OnlyForReals<Kernel> || is_floating(kDType<T>)) {
      (add_option(to, Kind, kName<Devices>, {},
                  {&Signature::value, &EntryPoint<Kernel, T, Devices>::value}),
       ...);
    }
  }

  template <Device Where>
  static constexpr std::string_view kName = name_of(Where);
};

struct NoVariants {
  template <class... Ts>
  static void add(Declaration* /*to*/) {}
};

/// Adds the function that a definition is made from. Returns what `.dtypes<>()` must compile.
template <class Kernel>
auto add_body(Declaration* to, const Kernel& kernel) {
  if constexpr (PortableKernel<Kernel>) {
    using Body = Variants<Kernel, typename Kernel::Devices, OPWRIGHT_OPTION_BODY>;
    Body::add(to);
    if constexpr (requires { typename Kernel::Step; }) {
      add_option(to, OPWRIGHT_OPTION_ELEMENTWISE, Kernel::Step::kName);
    }
    return Body{};
  } else {
    add_option(to, OPWRIGHT_OPTION_BODY, kCpu.name, {}, host_part<Kernel>().payload(kernel));
    return NoVariants{};
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
