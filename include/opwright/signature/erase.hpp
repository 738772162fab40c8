// Turns parameter types and their text into plain data, and refuses what cannot be described.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include <opwright/abi.h>
#include <opwright/signature/default_reader.hpp>
#include <opwright/signature/parameter_list.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline constexpr size_t kMaxParameters = 128;

template <class Function>
struct FunctionTraits;

template <class R, class... Ps, bool NoExcept>
struct FunctionTraits<R (*)(Ps...) noexcept(NoExcept)> {
  using Result = R;
  using Params = TypeList<Ps...>;
};

/// What a kernel style knows of a parameter from its type alone.
struct ParamType {
  bool supported = false;
  TypeCode code{};
  uint32_t flags = 0;
  std::string_view shape{};
};

/// Params, and what the compile-time checks need to know about them.
template <size_t N>
struct ErasedParams {
  std::array<opwright_param, N> params{};
  size_t first_unsupported = N;
  size_t first_unread_default = N;
  size_t unread_defaults = 0;
  size_t arguments = 0;
  bool text_matches = true;
};

/// Joins the text with the types. The text covers the first `written` of them, or is empty.
template <size_t N>
constexpr ErasedParams<N> erase_params(const std::array<ParamType, N>& types, size_t written,
                                       std::string_view text) {
  ErasedParams<N> erased;
  std::array<ParameterText, N> texts{};
  erased.text_matches = text.empty() || read_parameter_list(text, texts.data(), N) == written;
  for (size_t i = N; i-- > 0;) {
    const auto& [supported, code, flags, shape] = types[i];
    auto [name, default_text] = texts[i];
    const bool unread = !default_text.empty() && !is_readable_default(default_text, code);
    if (!supported) erased.first_unsupported = i;
    if (unread) {
      erased.first_unread_default = i;
      ++erased.unread_defaults;
      default_text = {};
    }
    if ((flags & OPWRIGHT_PARAM_RESULT) == 0) ++erased.arguments;
    erased.params[i] = {sizeof(opwright_param),
                        abi_text(name),
                        abi_text(default_text),
                        abi_text(shape),
                        code.kind,
                        code.width,
                        code.wrappers,
                        unread ? flags | OPWRIGHT_PARAM_UNREAD_DEFAULT : flags};
  }
  return erased;
}

/// Carries a parameter's name into the compiler's "In instantiation of" line. Clang prints it as a
/// string only if it has exactly one zero, at its end.
template <size_t Length>
struct Named {
  constexpr explicit Named(const char* name) {
    for (size_t i = 0; i != Length; ++i) text[i] = name[i];
    text[Length] = '\0';
  }
  char text[Length + 1]{};  // NOLINT(modernize-avoid-c-arrays): std::array prints as numbers.
};

template <size_t Position, class... Ts>
struct TypeAt;
template <class T, class... Ts>
struct TypeAt<0, T, Ts...> : std::type_identity<T> {};
template <size_t Position, class T, class... Ts>
  requires(Position > 0)
struct TypeAt<Position, T, Ts...> : TypeAt<Position - 1, Ts...> {};

template <Named Parameter, size_t Position, class Type>
constexpr void refuse_aten_type() {
  static_assert(kNever<Type>,
                "opwright: the parameter or result shown here has a type that no schema can hold. "
                "Use a tensor, number, bool, string, Scalar, SymInt, ScalarType, Device, Layout, "
                "MemoryFormat, Generator or custom class, an optional, list, tuple or c10::Dict "
                "of these, or specialise opwright::Convert for it");
}

template <Named Parameter, size_t Position, class Type>
constexpr void refuse_portable_type() {
  static_assert(
      kNever<Type>,
      "opwright: the parameter shown here has a type that a portable kernel cannot "
      "take. Use In, Out or InOut, a std::optional or opwright::List of one, Random, a number "
      "(double, not T), bool or string, or an optional or list of those, by value or const "
      "reference. For a type of your own, specialise opwright::Convert");
}

template <Named Parameter, size_t Position>
constexpr void refuse_default() {
  static_assert(kNever<std::integral_constant<size_t, Position>>,
                "opwright: the default of the parameter shown here is not a plain literal of its "
                "type, so it cannot be read. Repeat it in the definition: "
                "m.def(op, ow::arg(\"eps\") = kEps)");
}

/// How many parameters follow those in the text of `Source`.
template <class Source>
inline constexpr size_t kUnwrittenParams = 0;
template <class Source>
  requires requires { Source::unwritten_params(); }
inline constexpr size_t kUnwrittenParams<Source> = Source::unwritten_params();

/// The signature of `Source`, which has a `name` and a `text`. `Style::of<T>` describes a type;
/// `Results` are those that the function returns rather than takes.
template <class Source, class Style, class Params, class Results = TypeList<>>
struct Signature;

template <class Source, class Style, class... Ps, class... Rs>
struct Signature<Source, Style, TypeList<Ps...>, TypeList<Rs...>> {
  static constexpr size_t kCount = sizeof...(Ps) + sizeof...(Rs);
  static_assert(sizeof...(Ps) <= kMaxParameters, "opwright: an op takes at most 128 parameters");

  static constexpr ErasedParams<kCount> erased =
      erase_params<kCount>({Style::template of<Ps>()..., Style::template of_result<Rs>()...},
                           sizeof...(Ps) - kUnwrittenParams<Source>, Source::text);
  static_assert(erased.text_matches,
                "opwright: the parameter list could not be read. Define the op with "
                "m.def<&function>(\"name\", ow::arg(\"x\")...)");

  template <size_t Position>
  static constexpr auto name_at() {
    return Named<erased.params[Position].name.size>(erased.params[Position].name.data);
  }

  /// Code that depends on the types is compiled only if this holds, so one error is all there is.
  static constexpr bool kValid = [] {
    constexpr size_t kBad = erased.first_unsupported;
    if constexpr (kBad < kCount) {
      using Bad = typename TypeAt<kBad, Ps..., Rs...>::type;
      if constexpr (Style::kPortable) {
        refuse_portable_type<name_at<kBad>(), kBad, Bad>();
      } else {
        refuse_aten_type<name_at<kBad>(), kBad, Bad>();
      }
    }
    return kBad == kCount;
  }();

  /// Refuses the signature if more defaults are unread than a definition supplies.
  template <size_t Supplied>
  static constexpr void require_defaults() {
    if constexpr (kValid && erased.unread_defaults > Supplied) {
      constexpr size_t kBad = erased.first_unread_default;
      refuse_default<name_at<kBad>(), kBad>();
    }
  }

  static constexpr opwright_signature value{
      sizeof(opwright_signature), Style::kPortable,       kCount,
      erased.params.data(),       abi_text(Source::name), abi_text(Source::text)};
};

/// The Source of a function that no macro has seen.
struct NoText {
  static constexpr std::string_view name{};
  static constexpr std::string_view text{};
};

/// Parameter `index`, also where the library's structs are larger than this release's.
inline const opwright_param& param_at(const opwright_signature& signature, size_t index) {
  const auto* first = reinterpret_cast<const std::byte*>(signature.params);
  return *reinterpret_cast<const opwright_param*>(first + index * signature.params->size);
}

inline TypeCode type_of(const opwright_param& param) {
  return {static_cast<opwright_kind>(param.kind), static_cast<opwright_dtype>(param.width),
          param.wrappers};
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
