// The types of PyTorch's stable ABI, as a schema has them.
#pragma once

#include <torch/csrc/stable/device.h>
#include <torch/csrc/stable/tensor.h>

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

}  // namespace detail
OPWRIGHT_END_NAMESPACE
