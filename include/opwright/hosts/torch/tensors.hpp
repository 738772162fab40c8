// Reaches the tensors inside optionals and lists.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstddef>
#include <utility>

#include <opwright/hosts/torch/box.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

using TensorVisitor = c10::function_ref<void(const at::Tensor&)>;
using TensorMapper = c10::function_ref<at::Tensor(const at::Tensor&)>;

OPWRIGHT_COLD inline void for_each_tensor_in_list(const IValue& list, TensorVisitor visit) {
  for (const IValue& item : list.toListRef()) {
    if (item.isTensor()) visit(item.toTensor());
    if (item.isList()) for_each_tensor_in_list(item, visit);
  }
}

/// Visits undefined tensors too, so that positions agree with `map_tensors`.
template <class Visit>
void for_each_tensor(const IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    visit(value.toTensor());
  } else if (value.isList()) {
    for_each_tensor_in_list(value, visit);
  }
}

/// A copy of `value` with each tensor replaced.
__attribute__((noinline)) inline IValue map_tensors(const IValue& value, TensorMapper map) {
  if (value.isTensor()) return map(value.toTensor());
  if (!value.isList()) return value;
  Stack items;
  for (const IValue& item : value.toListRef()) items.push_back(map_tensors(item, map));
  return list_of(value.toList().elementType(), std::move(items));
}

/// The structure of a value, which keeps no tensor alive.
inline IValue without_tensors(const IValue& value) {
  return map_tensors(value, [](const at::Tensor&) { return at::Tensor(); });
}

/// For each tensor of `model`, visits the one at its place in `value`, or an undefined tensor.
/// Returns false if their lists differ in length.
inline bool for_each_counterpart(const IValue& model, const IValue& value, TensorVisitor visit) {
  if (model.isTensor()) visit(value.isTensor() ? value.toTensor() : at::Tensor());
  if (!model.isList()) return true;
  const c10::ArrayRef<IValue> items = model.toListRef();
  if (value.isList() && value.toListRef().size() != items.size()) return false;
  for (size_t i = 0; i < items.size(); ++i) {
    const IValue& item = value.isList() ? value.toListRef()[i] : value;
    if (!for_each_counterpart(items[i], item, visit)) return false;
  }
  return true;
}

inline bool is_plain(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested();
}

/// As in `[2, 3]`.
OPWRIGHT_COLD inline std::string sizes_text(c10::IntArrayRef sizes) {
  std::string items;
  for (const int64_t size : sizes) append_item(items, {size});
  return concat({"[", items, "]"});
}

/// As in "float32".
OPWRIGHT_COLD inline const char* dtype_name(at::ScalarType dtype) {
  for (const Constant& constant : kConstants) {
    if (constant.kind == OPWRIGHT_KIND_DTYPE && constant.enumerator == c10::toString(dtype)) {
      return constant.schema_name.data();
    }
  }
  return c10::toString(dtype);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
