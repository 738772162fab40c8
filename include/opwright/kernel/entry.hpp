// The C entry point of a portable kernel: it rebuilds the typed arguments and catches exceptions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include <opwright/abi.h>
#include <opwright/kernel/context.hpp>
#include <opwright/kernel/view.hpp>
#include <opwright/signature/erase.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class T>
concept ViewType = requires { typename T::Plain; };

template <class T>
concept OptionalView =
    ViewType<typename T::value_type> && std::same_as<T, std::optional<typename T::value_type>>;

/// Describes the parameters of a portable kernel to Signature.
struct PortableStyle {
  static constexpr bool kPortable = true;

  template <class Param>
  static constexpr ParamType of() {
    using T = std::remove_cvref_t<Param>;
    constexpr bool kTakesValue = std::is_convertible_v<T, Param>;
    if constexpr (ViewType<T>) {
      return {kTakesValue, {}, T::kFlags, T::Shape::text};
    } else if constexpr (OptionalView<T>) {
      ParamType type = of<typename T::value_type>();
      type.supported = kTakesValue && (type.flags & OPWRIGHT_PARAM_RESULT) == 0;
      type.code = type.code.wrapped(OPWRIGHT_OPTIONAL);
      return type;
    } else if constexpr (Supported<T>) {
      constexpr TypeCode kCode = Type<T>::code;
      return {kTakesValue && !kCode.holds_tensors() && kCode.kind <= OPWRIGHT_KIND_STRING, kCode};
    } else {
      return {};
    }
  }
};

template <class T>
constexpr uint8_t view_dtype() {
  if constexpr (ViewType<T>) {
    return kDType<typename T::value_type>;
  } else if constexpr (OptionalView<T>) {
    return view_dtype<typename T::value_type>();
  } else {
    return OPWRIGHT_NO_DTYPE;
  }
}

template <class T>
T from_value(const opwright_value& value) {
  if constexpr (ViewType<T>) {
    using Plain = typename T::Plain;
    return T{
        {Plain(static_cast<typename T::element_type*>(value.data), value.sizes, value.strides)}};
  } else if constexpr (Converted<T>) {
    return Convert<T>::from(from_value<typename Convert<T>::As>(value));
  } else if constexpr (OptionalView<T> || OptionalType<T>) {
    if (value.present == 0) return std::nullopt;
    return from_value<std::remove_const_t<typename T::value_type>>(value);
  } else if constexpr (ListType<T>) {
    return make_list<T>(static_cast<size_t>(value.count), [&](size_t i) {
      return from_value<typename T::value_type>(value.items[i]);
    });
  } else if constexpr (StringType<T>) {
    return T(value.characters, static_cast<size_t>(value.count));
  } else if constexpr (std::same_as<T, bool>) {
    return value.integer != 0;
  } else if constexpr (Integer<T>) {
    return narrow<T>(value.integer);
  } else {
    return narrow<T>(value.real);
  }
}

template <class T>
T argument_from_value(const opwright_value* values, size_t position) {
  try {
    return from_value<T>(values[position]);
  } catch (const std::exception& error) {
    throw ArgumentError(position, error.what());
  }
}

/// Stores the exception that is being handled, and returns the status for it.
OPWRIGHT_OUT_OF_LINE inline int report_exception(opwright_error& report) noexcept {
  const char* message = "the kernel threw something that is not a std::exception";
  report.param = -1;
  try {
    throw;
  } catch (const ArgumentError& error) {
    report.param = static_cast<int64_t>(error.position());
    message = error.what();
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the message above stands.
  }
  // The caller's handler keeps the exception, and so its message, alive.
  std::snprintf(report.message, sizeof(report.message), "%s", message);
  if (std::strlen(message) >= sizeof(report.message)) {
    // Cut between characters: Python cannot decode half of one.
    size_t end = sizeof(report.message) - 1;
    while (end > 0 && (static_cast<unsigned char>(message[end]) & 0xC0U) == 0x80U) --end;
    report.message[end] = '\0';
  }
  return 1;
}

template <class Kernel, class T>
using KernelParams = typename FunctionTraits<decltype(&Kernel::template signature<T>)>::Params;

/// Whether the parameters of `Kernel` depend on `T`.
template <class Kernel>
inline constexpr bool kIsGeneric =
    !std::is_same_v<KernelParams<Kernel, float>, KernelParams<Kernel, double>>;

// float16 stands in for `T`: it is no parameter type, so a scalar of type `T` is refused.
template <class Kernel>
using PortableSignature = Signature<Kernel, PortableStyle, KernelParams<Kernel, float16>>;

template <class Params>
struct WithoutViews;

template <class... Ps>
struct WithoutViews<TypeList<Ps...>> {
  using Params = TypeList<
      std::conditional_t<view_dtype<std::remove_cvref_t<Ps>>() != OPWRIGHT_NO_DTYPE, void, Ps>...>;
};

/// Whether the one signature also describes the parameters of `Kernel` for this `T`.
template <class Kernel, class T>
inline constexpr bool kFitsSignature =
    std::is_same_v<typename WithoutViews<KernelParams<Kernel, T>>::Params,
                   typename WithoutViews<KernelParams<Kernel, float16>>::Params>;

/// `Kernel` compiled for one element type and one device.
template <class Kernel, class T, Device Where, class Params = KernelParams<Kernel, T>>
struct EntryPoint;

template <class Kernel, class T, Device Where, class... Ps>
struct EntryPoint<Kernel, T, Where, TypeList<Ps...>> {
  static_assert(kFitsSignature<Kernel, T>,
                "opwright: an op has one schema, so only the types of views can depend on T. Take "
                "a double or int64_t, and convert it in the body");

  static constexpr std::array<uint8_t, sizeof...(Ps)> dtypes{
      view_dtype<std::remove_cvref_t<Ps>>()...};

  template <size_t... I>
  static void call([[maybe_unused]] const opwright_value* values, const opwright_host& host,
                   std::index_sequence<I...> /*positions*/) {
    // Unsigned, because expanded tensors can be large enough to overflow the sum.
    const auto elements =
        (uint64_t{0} + ... + (dtypes[I] != OPWRIGHT_NO_DTYPE ? values[I].count : 0));
    Kernel::template run<T>(Context<Where>(host, static_cast<int64_t>(elements)),
                            argument_from_value<std::remove_cvref_t<Ps>>(values, I)...);
#ifdef __CUDACC__
    if constexpr (Where == Device::cuda) check_cuda_launch();
#endif
  }

  static int run(const opwright_value* values, const opwright_host* host,
                 opwright_error* error) noexcept {
    try {
      call(values, *host, std::index_sequence_for<Ps...>());
      return 0;
    } catch (...) {
      return report_exception(*error);
    }
  }

  static constexpr opwright_kernel value{sizeof(opwright_kernel),
                                         kIsGeneric<Kernel> ? kDType<T> : OPWRIGHT_NO_DTYPE,
                                         dtypes.data(), &run, nullptr};
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
