// Converts between C++ values and the IValues on the dispatcher's stack.
#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>
#include <c10/util/SmallVector.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/api/types.hpp>
#include <opwright/hosts/torch/compat/dispatch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

using c10::IValue;
using Stack = std::vector<IValue>;

/// Keeps the items that ArrayRef parameters point at.
using Arena = std::vector<std::shared_ptr<void>>;

template <class T>
concept TorchHalf = std::same_as<T, at::Half> || std::same_as<T, at::BFloat16>;

/// PyTorch passes a tensor that is left out as None or as an undefined tensor.
inline bool is_absent(const IValue& value) {
  return value.isNone() || (value.isTensor() && !value.toTensor().defined());
}

/// A symbolic integer is tied to its present value.
inline int64_t concrete_integer(const IValue& value) {
  return value.isSymInt() ? value.toSymInt().guard_int(__FILE__, __LINE__) : value.toInt();
}

template <class T>
T unbox(const IValue& value, Arena& arena);

template <class List>
List unbox_list(c10::ArrayRef<IValue> items, Arena& arena) {
  using Item = typename Type<List>::Element;
  if constexpr (requires { Type<List>::kBorrows; }) {
    using Owner = c10::SmallVector<Item, 4>;
    const auto owner = std::make_shared<Owner>(
        make_list<Owner>(items.size(), [&](size_t i) { return unbox<Item>(items[i], arena); }));
    arena.push_back(owner);
    return List(owner->data(), owner->size());
  } else {
    return make_list<List>(items.size(), [&](size_t i) { return unbox<Item>(items[i], arena); });
  }
}

/// Throws if the value does not fit into `T`.
template <class T>
T unbox(const IValue& value, [[maybe_unused]] Arena& arena) {
  if constexpr (Converted<T>) {
    return Convert<T>::from(unbox<typename Convert<T>::As>(value, arena));
  } else if constexpr (OptionalType<T>) {
    if (is_absent(value)) return std::nullopt;
    return T(std::in_place, unbox<typename Type<T>::Element>(value, arena));
  } else if constexpr (ListType<T>) {
    // AOTInductor passes an empty list as None.
    return unbox_list<T>(value.isNone() ? c10::ArrayRef<IValue>() : value.toListRef(), arena);
  } else if constexpr (StringType<T>) {
    return T(value.toStringRef());
  } else if constexpr (Integer<T>) {
    return narrow<T>(concrete_integer(value));
  } else if constexpr (std::floating_point<T>) {
    return narrow<T>(value.toDouble());
  } else if constexpr (TorchHalf<T>) {
    const T half = narrow<float>(value.toDouble());
    if (std::isinf(static_cast<float>(half)) && !std::isinf(value.toDouble())) {
      fail({"expected a number in the range of a 16-bit float, got ",
            python_real_text(value.toDouble())});
    }
    return half;
  } else {
    return value.to<T>();
  }
}

/// The type that the dispatcher expects of the items of a list.
OPWRIGHT_OUT_OF_LINE inline c10::TypePtr item_type(TypeCode type) {
  if (type.is_optional()) return c10::OptionalType::get(item_type(type.unwrapped()));
  if (type.is_list()) return c10::ListType::get("List", item_type(type.unwrapped()));
  switch (type.kind) {
    case OPWRIGHT_KIND_TENSOR: return c10::TensorType::get();
    case OPWRIGHT_KIND_REAL: return c10::FloatType::get();
    case OPWRIGHT_KIND_BOOLEAN: return c10::BoolType::get();
    case OPWRIGHT_KIND_STRING: return c10::StringType::get();
    case OPWRIGHT_KIND_SCALAR: return c10::NumberType::get();
    case OPWRIGHT_KIND_DEVICE: return c10::DeviceObjType::get();
    case OPWRIGHT_KIND_GENERATOR: return c10::GeneratorType::get();
    case OPWRIGHT_KIND_OBJECT:
    case OPWRIGHT_KIND_CONTAINER: return c10::AnyType::get();
    default: return c10::IntType::get();
  }
}

OPWRIGHT_OUT_OF_LINE inline IValue list_of(const c10::TypePtr& type, Stack items) {
  AnyList list(type);
  list.reserve(items.size());
  for (IValue& item : items) {
    if (item.isSymInt()) list.unsafeSetElementType(c10::SymIntType::get());
    list.push_back(std::move(item));
  }
  return list;
}

template <class T>
IValue box(const T& value) {
  if constexpr (Converted<T>) {
    return box<typename Convert<T>::As>(Convert<T>::to(value));
  } else if constexpr (OptionalType<T>) {
    return value.has_value() ? box<typename Type<T>::Element>(*value) : IValue();
  } else if constexpr (ListType<T>) {
    Stack items;
    for (const auto& item : value) items.emplace_back(box<typename Type<T>::Element>(item));
    return list_of(item_type(Type<T>::code.unwrapped()), std::move(items));
  } else if constexpr (StringType<T>) {
    return std::string(value);
  } else if constexpr (Integer<T>) {
    if (std::is_unsigned_v<T> && static_cast<int64_t>(value) < 0) {
      fail({std::to_string(value), " does not fit into the 64 signed bits of a schema's integer"});
    }
    return static_cast<int64_t>(value);
  } else if constexpr (std::floating_point<T> || TorchHalf<T>) {
    return static_cast<double>(value);
  } else {
    return value;
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
