// The types of PyTorch's stable ABI, as a schema has them.
#pragma once

#include <torch/csrc/stable/device.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#include <type_traits>

#include <opwright/signature/function.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <>
struct Type<torch::stable::Tensor> : PlainType<OPWRIGHT_KIND_TENSOR> {};
template <>
struct Type<torch::stable::Device> : PlainType<OPWRIGHT_KIND_DEVICE> {};
template <>
struct Type<torch::headeronly::ScalarType> : PlainType<OPWRIGHT_KIND_DTYPE> {};
template <>
struct Type<torch::headeronly::Layout> : PlainType<OPWRIGHT_KIND_LAYOUT> {};
template <>
struct Type<torch::headeronly::MemoryFormat> : PlainType<OPWRIGHT_KIND_MEMORY_FORMAT> {};
template <Supported T>
struct Type<torch::headeronly::HeaderOnlyArrayRef<T>> : WrapperType<T, OPWRIGHT_LIST> {};

/// PyTorch copies the bits of a number, so a narrower type would get nonsense.
constexpr bool crosses_stable_abi(const ParamType& type) {
  const TypeCode code = type.code;
  const bool is_wide = code.width == OPWRIGHT_NO_DTYPE || code.width == OPWRIGHT_INT64 ||
                       code.width == OPWRIGHT_FLOAT64;
  return is_wide && code.converted == 0;
}

/// What `m.impl` takes, and the signature, of a function that `Source` describes.
template <class Source, auto Function, class = decltype(Function)>
struct StableFunction;

template <class Source, auto Function, class Result, class... Ps>
struct StableFunction<Source, Function, Result (*)(Ps...)> {
  static_assert((crosses_stable_abi(AtenStyle::of<Ps>()) && ...) && !std::is_reference_v<Result>,
                "opwright: on the stable ABI, numbers are int64_t or double, no type is converted, "
                "and results are returned by value");

  using Signature =
      detail::Signature<Source, AtenStyle, TypeList<Ps...>, typename ResultsOf<Result>::type>;
  static constexpr auto kBoxed = TORCH_BOX(Function);
};

/// The body of what OPWRIGHT_OP declares, as a plain function.
template <class Op, class = decltype(&Op::template signature<void>)>
struct DeclaredBody;

template <class Op, class Result, class... Ps>
struct DeclaredBody<Op, Result (*)(Ps...)> {
  static Result run(Ps... arguments) { return Op::run(static_cast<Ps&&>(arguments)...); }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
