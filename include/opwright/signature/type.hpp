// How a C++ type appears in a schema.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <opwright/base/error.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// Specialise this to use a type of your own as a parameter or result. It travels as a type that
/// opwright knows, and `from` may throw to refuse a value.
///
///     template <>
///     struct opwright::Convert<Mode> {
///       using As = std::string;
///       static Mode from(const std::string& name);
///       static std::string to(Mode mode);
///     };
template <class T>
struct Convert {};

namespace detail {

template <class...>
inline constexpr bool kNever = false;

template <class... Ts>
struct TypeList {};

/// The types of several TypeLists in one.
template <class... Lists>
struct Joined : std::type_identity<TypeList<>> {};
template <class... Ts>
struct Joined<TypeList<Ts...>> : std::type_identity<TypeList<Ts...>> {};
template <class... As, class... Bs, class... Rest>
struct Joined<TypeList<As...>, TypeList<Bs...>, Rest...> : Joined<TypeList<As..., Bs...>, Rest...> {
};

/// A schema type: a kind inside any number of optionals and lists.
struct TypeCode {
  opwright_kind kind = OPWRIGHT_KIND_TENSOR;
  opwright_dtype width = OPWRIGHT_NO_DTYPE;
  uint32_t wrappers = 0;
  // These two only restrict which defaults can be read from C++ text.
  uint32_t converted = 0;  // A bit per layer that is a user's type, the outermost lowest.
  int fixed_length = -1;   // Of the outermost list.
  const opwright_text* name = nullptr;  // Of an object or a container, once its op is read.

  constexpr bool is_optional() const { return (wrappers & 3U) == OPWRIGHT_OPTIONAL; }
  constexpr bool is_list() const { return (wrappers & 3U) == OPWRIGHT_LIST; }
  constexpr bool is_converted() const { return (converted & 1U) != 0; }
  constexpr bool is(opwright_kind plain) const { return kind == plain && wrappers == 0; }
  constexpr bool holds_tensors() const {
    return kind == OPWRIGHT_KIND_TENSOR || kind == OPWRIGHT_KIND_CONTAINER;
  }
  /// Whether only its framework can spell it.
  constexpr bool is_opaque() const { return kind >= OPWRIGHT_KIND_OBJECT; }

  constexpr TypeCode wrapped(opwright_wrapper wrapper) const {
    return {kind,
            width,
            wrappers << 2U | wrapper,
            converted << 1U,
            wrapper == OPWRIGHT_LIST ? -1 : fixed_length,
            name};
  }
  constexpr TypeCode unwrapped() const {
    return {kind, width, wrappers >> 2U, converted >> 1U, fixed_length, name};
  }
  constexpr TypeCode required() const { return is_optional() ? unwrapped() : *this; }

  /// Whether a schema spells both alike.
  constexpr bool matches(TypeCode other) const {
    return kind == other.kind && wrappers == other.wrappers;
  }
};

/// Has a `code` if and only if `T` can appear in a schema. Optionals and lists also have an
/// `Element`. Hosts specialise it for the types of their frameworks.
template <class T>
struct Type {};

template <class T>
concept Supported = requires { Type<T>::code; };

template <class T>
concept Converted = requires { typename Convert<T>::As; };

template <class T>
concept OptionalType = !Converted<T> && Type<T>::code.is_optional();

template <class T>
concept ListType = !Converted<T> && Type<T>::code.is_list();

template <class T>
concept StringType = !Converted<T> && Type<T>::code.is(OPWRIGHT_KIND_STRING);

template <opwright_kind Kind, opwright_dtype Width = OPWRIGHT_NO_DTYPE>
struct PlainType {
  static constexpr TypeCode code{Kind, Width};
};

template <class T, opwright_wrapper Wrapper>
struct WrapperType {
  using Element = T;
  static constexpr TypeCode code = Type<T>::code.wrapped(Wrapper);
};

template <>
struct Type<bool> : PlainType<OPWRIGHT_KIND_BOOLEAN> {};
template <Integer T>
struct Type<T> : PlainType<OPWRIGHT_KIND_INTEGER, kDType<T>> {};
template <std::floating_point T>
struct Type<T>
    : PlainType<OPWRIGHT_KIND_REAL, sizeof(T) == 4 ? OPWRIGHT_FLOAT32 : OPWRIGHT_FLOAT64> {};
template <>
struct Type<std::string> : PlainType<OPWRIGHT_KIND_STRING> {};
template <>
struct Type<std::string_view> : PlainType<OPWRIGHT_KIND_STRING> {};

template <Supported T>
  requires(!Type<std::remove_const_t<T>>::code.is_optional())
struct Type<std::optional<T>> : WrapperType<std::remove_const_t<T>, OPWRIGHT_OPTIONAL> {};
template <Supported T>
struct Type<const T> : Type<T> {};
template <Supported T>
struct Type<std::vector<T>> : WrapperType<T, OPWRIGHT_LIST> {};

template <Supported T, size_t N>
struct Type<std::array<T, N>> {
  using Element = T;
  static constexpr TypeCode code = [] {
    TypeCode list = Type<T>::code.wrapped(OPWRIGHT_LIST);
    list.fixed_length = N;
    return list;
  }();
};

template <Converted T>
struct Type<T> {
  static constexpr TypeCode code = [] {
    TypeCode carrier = Type<typename Convert<T>::As>::code;
    carrier.converted |= 1U;
    return carrier;
  }();
};

/// The shortest text that reads back as `value`.
template <std::floating_point T>
std::string real_text(T value, std::chars_format format) {
  std::array<char, 64> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format).ptr};
}

/// Converts to a parameter's own type, or throws if the value does not fit.
template <Integer T>
T narrow(int64_t value) {
  constexpr int64_t kLow = smallest(kDType<T>);
  constexpr int64_t kHigh = largest(kDType<T>);
  if (value < kLow || value > kHigh) {
    fail({"expected an integer from ", kLow, " to ", kHigh, ", got ", value});
  }
  return static_cast<T>(value);
}

template <std::floating_point T>
T narrow(double value) {
  const auto result = static_cast<T>(value);
  if (OPWRIGHT_DETAIL_MATH(isinf)(result) && !OPWRIGHT_DETAIL_MATH(isinf)(value)) {
    fail({"expected a number in the range of float32, got ",
          real_text(value, std::chars_format::general)});
  }
  return result;
}

/// Builds the vector or array `List` from `count` items.
template <class List, class ItemAt>
List make_list(size_t count, const ItemAt& item_at) {
  List list{};
  if constexpr (requires { list.reserve(count); }) {
    list.reserve(count);
    for (size_t i = 0; i < count; ++i) list.push_back(item_at(i));
  } else {
    if (count != list.size()) fail({"expected a list of ", list.size(), ", got ", count});
    for (size_t i = 0; i < count; ++i) list[i] = item_at(i);
  }
  return list;
}

/// The schema's spelling, with `alias` (such as `(a!)`) behind the kind.
inline std::string type_text(TypeCode type, std::string_view alias = {}) {
  static constexpr std::array kNames{
      "Tensor", "SymInt", "float",        "bool",      "str",    "Scalar",   "ScalarType",
      "Device", "Layout", "MemoryFormat", "Generator", "object", "container"};
  if (type.wrappers == 0) {
    return concat({type.name != nullptr ? view(*type.name) : kNames[type.kind], alias});
  }
  return concat({type_text(type.unwrapped(), alias), type.is_list() ? "[]" : "?"});
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
