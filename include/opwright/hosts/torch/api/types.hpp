// How PyTorch's types appear in a schema.
#pragma once

#include <ATen/core/Dict.h>
#include <ATen/core/Generator.h>
#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/OptionalArrayRef.h>

#include <concepts>
#include <span>
#include <string>
#include <tuple>

#include <opwright/signature/arg.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class Enum, opwright_kind Kind>
struct EnumType : PlainType<Kind> {
  static std::string spell(Enum value) { return concat({"<", static_cast<int>(value), ">"}); }
};

template <class Half>
struct HalfType : PlainType<OPWRIGHT_KIND_REAL, OPWRIGHT_FLOAT32> {
  static std::string spell(Half value) { return detail::spell(static_cast<float>(value)); }
};

template <>
struct Type<at::Tensor> : PlainType<OPWRIGHT_KIND_TENSOR> {};
template <>
struct Type<at::Generator> : PlainType<OPWRIGHT_KIND_GENERATOR> {};
template <>
struct Type<at::ScalarType> : EnumType<at::ScalarType, OPWRIGHT_KIND_DTYPE> {};
template <>
struct Type<at::Layout> : EnumType<at::Layout, OPWRIGHT_KIND_LAYOUT> {};
template <>
struct Type<at::MemoryFormat> : EnumType<at::MemoryFormat, OPWRIGHT_KIND_MEMORY_FORMAT> {};
template <>
struct Type<at::Half> : HalfType<at::Half> {};
template <>
struct Type<at::BFloat16> : HalfType<at::BFloat16> {};

template <>
struct Type<c10::SymInt> : PlainType<OPWRIGHT_KIND_INTEGER, OPWRIGHT_INT64> {
  static std::string spell(const c10::SymInt& value) { return detail::spell(value.expect_int()); }
};

template <>
struct Type<at::Device> : PlainType<OPWRIGHT_KIND_DEVICE> {
  static std::string spell(at::Device value) { return detail::quoted(value.str()); }
};

// Not a type of parameter, but `arg("device") = at::kCPU` has it.
template <>
struct Type<at::DeviceType> {
  static std::string spell(at::DeviceType value) { return Type<at::Device>::spell(value); }
};

template <>
struct Type<at::Scalar> : PlainType<OPWRIGHT_KIND_SCALAR> {
  static std::string spell(const at::Scalar& value) {
    if (value.isBoolean()) return detail::spell(value.toBool());
    return value.isIntegral(/*includeBool=*/false) ? detail::spell(value.toLong())
                                                   : detail::spell(value.toDouble());
  }
};

template <Supported T>
struct Type<c10::List<T>> : WrapperType<T, OPWRIGHT_LIST> {};

/// A list that points at its items.
template <class T>
struct BorrowedListType : WrapperType<T, OPWRIGHT_LIST> {
  static constexpr bool kBorrows = true;
};

template <Supported T>
struct Type<c10::ArrayRef<T>> : BorrowedListType<T> {};
template <Supported T>
struct Type<std::span<const T>> : BorrowedListType<T> {};
template <Supported T>
struct Type<c10::OptionalArrayRef<T>> : WrapperType<c10::ArrayRef<T>, OPWRIGHT_OPTIONAL> {};

/// PyTorch itself spells and converts it, unless the user has a Convert for it.
template <class... Parts>
struct OpaqueType : PlainType<(Type<Parts>::code.holds_tensors() || ...) ? OPWRIGHT_KIND_CONTAINER
                                                                         : OPWRIGHT_KIND_OBJECT> {};

template <Supported Key, Supported Item>
  requires(!Converted<c10::Dict<Key, Item>>)
struct Type<c10::Dict<Key, Item>> : OpaqueType<Key, Item> {};
template <Supported... Items>
  requires(!Converted<std::tuple<Items...>>)
struct Type<std::tuple<Items...>> : OpaqueType<Items...> {};
template <std::derived_from<torch::CustomClassHolder> Class>
  requires(!Converted<c10::intrusive_ptr<Class>>)
struct Type<c10::intrusive_ptr<Class>> : OpaqueType<> {};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
