// Reaches the tensors inside optionals, lists, tuples and dictionaries.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/api/box.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

using Tensors = std::vector<at::Tensor>;
using TensorMapper = c10::function_ref<at::Tensor(const at::Tensor&)>;

template <class Size>
using SizeVector = c10::SmallVector<Size, 6>;

/// Those of a list or a tuple. Any other value has none.
inline c10::ArrayRef<IValue> items_of(const IValue& value) {
  if (value.isTuple()) return value.toTupleRef().elements().asArrayRef();
  return value.isList() ? value.toListRef() : c10::ArrayRef<IValue>();
}

/// The tensors of a value, to loop over. Undefined ones count, so that positions agree with
/// `map_tensors`. It points into the value.
class TensorsIn {
 public:
  using Item = std::reference_wrapper<const at::Tensor>;

  explicit TensorsIn(const IValue& value) { add(value); }
  explicit TensorsIn(IValue&& temporary) = delete;

  const Item* begin() const { return items_.begin(); }
  const Item* end() const { return items_.end(); }

 private:
  void add(const IValue& value) {
    if (value.isTensor()) return items_.push_back(value.toTensor());
    if (value.isGenericDict()) {
      for (const auto& entry : value.toGenericDict()) add(entry.value());
    }
    for (const IValue& item : items_of(value)) add(item);
  }

  c10::SmallVector<Item, 4> items_;
};

/// A copy of `value` with each tensor replaced.
inline IValue map_tensors(const IValue& value, TensorMapper map) {
  if (value.isTensor()) return map(value.toTensor());
  if (value.isGenericDict()) {
    AnyDict dict = value.toGenericDict().copy();
    for (const auto& entry : dict) entry.setValue(map_tensors(entry.value(), map));
    return dict;
  }
  if (!value.isList() && !value.isTuple()) return value;
  Stack items;
  for (const IValue& item : items_of(value)) items.emplace_back(map_tensors(item, map));
  if (value.isTuple()) return c10::ivalue::Tuple::create(std::move(items));
  return list_of(value.toList().elementType(), std::move(items));
}

/// The structure of a value, which keeps no tensor alive.
inline IValue without_tensors(const IValue& value) {
  return map_tensors(value, [](const at::Tensor&) { return at::Tensor(); });
}

/// For each tensor of `model`, appends the one at its place in `value`, or an undefined tensor.
/// Returns false if their lists differ in length.
inline bool append_counterparts(const IValue& model, const IValue& value, Tensors& found) {
  if (model.isTensor()) {
    const at::Tensor undefined;
    found.push_back(value.isTensor() ? value.toTensor() : undefined);
  }
  if (!model.isList()) return true;
  const c10::ArrayRef<IValue> items = model.toListRef();
  if (value.isList() && value.toListRef().size() != items.size()) return false;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!append_counterparts(items[i], value.isList() ? value.toListRef()[i] : value, found)) {
      return false;
    }
  }
  return true;
}

inline bool is_plain(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested();
}

inline constexpr DTypeMap<at::ScalarType> kScalarTypes(at::ScalarType::Undefined,
                                                       {
                                                           {"bool", at::kBool},
                                                           {"int8", at::kChar},
                                                           {"int16", at::kShort},
                                                           {"int32", at::kInt},
                                                           {"int64", at::kLong},
                                                           {"uint8", at::kByte},
                                                           {"uint16", at::kUInt16},
                                                           {"uint32", at::kUInt32},
                                                           {"uint64", at::kUInt64},
                                                           {"float16", at::kHalf},
                                                           {"bfloat16", at::kBFloat16},
                                                           {"float32", at::kFloat},
                                                           {"float64", at::kDouble},
                                                           {"float8_e4m3fn", at::kFloat8_e4m3fn},
                                                           {"float8_e5m2", at::kFloat8_e5m2},
                                                           {"complex64", at::kComplexFloat},
                                                           {"complex128", at::kComplexDouble},
                                                       });

/// As in "float32".
inline const char* dtype_name(at::ScalarType dtype) {
  const opwright_dtype known = kScalarTypes.from_host(dtype);
  return known != OPWRIGHT_NO_DTYPE ? dtype_info(known).name.data() : c10::toString(dtype);
}

OPWRIGHT_END_DETAIL
