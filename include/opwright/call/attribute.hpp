// How arguments that are no tensors travel in a graph: as a node's attributes, or as small inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An attribute whose name ends so holds its argument as text. Stored models rely on this.
inline constexpr std::string_view kLiteralSuffix = ".literal";

/// Whether it is a number, a boolean or a flat list of them, optional or not.
constexpr bool is_numeric(TypeCode type) {
  const TypeCode given = type.required();
  const TypeCode item = given.is_list() ? given.unwrapped() : given;
  return item.is(OPWRIGHT_KIND_INTEGER) || item.is(OPWRIGHT_KIND_REAL) ||
         item.is(OPWRIGHT_KIND_BOOLEAN);
}

/// Numbers in the CPU's memory.
struct Numbers {
  opwright_dtype dtype;
  const void* data;
  size_t count;
  size_t rank;

  static Numbers in(const TensorRef& contiguous) {
    return {contiguous.dtype, contiguous.data, static_cast<size_t>(element_count(contiguous.sizes)),
            contiguous.rank()};
  }
};

[[noreturn]] inline void wrong_attribute(const Param& param, Pieces found) {
  const bool is_dtype = param.type.is(OPWRIGHT_KIND_DTYPE);
  fail({param.name, ": expected ", is_dtype ? "the name of a dtype" : type_text(param.type),
        ", got ", concat(found)});
}

template <class T>
T item_at(const Numbers& numbers, size_t index) {
  T item;
  std::memcpy(&item, static_cast<const char*>(numbers.data) + index * sizeof(T), sizeof(T));
  return item;
}

inline double real_at(const Numbers& numbers, size_t index) {
  switch (numbers.dtype) {
    case OPWRIGHT_FLOAT16: return static_cast<float>(item_at<float16>(numbers, index));
    case OPWRIGHT_BFLOAT16: return static_cast<float>(item_at<bfloat16>(numbers, index));
    case OPWRIGHT_FLOAT8_E4M3FN: return static_cast<float>(item_at<float8_e4m3fn>(numbers, index));
    case OPWRIGHT_FLOAT8_E5M2: return static_cast<float>(item_at<float8_e5m2>(numbers, index));
    case OPWRIGHT_FLOAT32: return item_at<float>(numbers, index);
    default: return item_at<double>(numbers, index);
  }
}

inline int64_t integer_at(const Param& param, const Numbers& numbers, size_t index) {
  switch (numbers.dtype) {
    case OPWRIGHT_BOOL: return item_at<uint8_t>(numbers, index) != 0 ? 1 : 0;
    case OPWRIGHT_INT8: return item_at<int8_t>(numbers, index);
    case OPWRIGHT_INT16: return item_at<int16_t>(numbers, index);
    case OPWRIGHT_INT32: return item_at<int32_t>(numbers, index);
    case OPWRIGHT_INT64: return item_at<int64_t>(numbers, index);
    case OPWRIGHT_UINT8: return item_at<uint8_t>(numbers, index);
    case OPWRIGHT_UINT16: return item_at<uint16_t>(numbers, index);
    case OPWRIGHT_UINT32: return item_at<uint32_t>(numbers, index);
    case OPWRIGHT_UINT64:
      if (const auto bits = item_at<int64_t>(numbers, index); bits >= 0) return bits;
      wrong_attribute(param, {"an integer of 2^63 or more"});
    case OPWRIGHT_NO_DTYPE: wrong_attribute(param, {"elements of another type"});
    default: wrong_attribute(param, {dtype_info(numbers.dtype).name});
  }
}

inline Value number_at(const Param& param, const Numbers& numbers, size_t index) {
  Value value;
  StoreValue store(value);
  if (param.type.kind == OPWRIGHT_KIND_REAL) {
    store.real(is_floating(numbers.dtype) ? real_at(numbers, index)
                                          : static_cast<double>(integer_at(param, numbers, index)));
    return value;
  }
  const int64_t integer = integer_at(param, numbers, index);
  if (param.type.kind == OPWRIGHT_KIND_INTEGER) {
    store.integer(integer);
  } else {
    if (integer != 0 && integer != 1) wrong_attribute(param, {integer});
    store.boolean(integer != 0);
  }
  return value;
}

/// The argument that `numbers` give. A single number may also come as a list of one.
inline Value numeric_argument(const Param& param, const Numbers& numbers) {
  if (!is_numeric(param.type)) wrong_attribute(param, {"numbers"});
  if (numbers.rank > 1) wrong_attribute(param, {"a tensor of rank ", numbers.rank});
  if (!param.type.required().is_list()) {
    if (numbers.count != 1) wrong_attribute(param, {"a list of ", numbers.count});
    return number_at(param, numbers, 0);
  }
  if (numbers.rank == 0) wrong_attribute(param, {"one number"});
  Value list;
  StoreValue(list).begin_list();
  for (size_t i = 0; i < numbers.count; ++i) list.items.push_back(number_at(param, numbers, i));
  return list;
}

/// A dtype travels as its name.
inline Value string_argument(const Param& param, std::string_view text) {
  if (!param.type.required().is(OPWRIGHT_KIND_STRING) && !param.type.is(OPWRIGHT_KIND_DTYPE)) {
    wrong_attribute(param, {"a string"});
  }
  Value value;
  StoreValue(value).begin_string();
  value.text = text;
  return value;
}

/// For what no other attribute can hold, such as `[[1, 2], [3]]` or `std::nullopt`.
inline Value literal_argument(const Param& param, std::string_view text) {
  auto value = read_default(text, param.type);
  if (!value) wrong_attribute(param, {"the literal ", text});
  return std::move(*value);
}

struct Attribute {
  std::string name;
  Value value;  // A number, a boolean, a flat list of those, or a string.
};

/// The attribute that gives an argument this value, unless the node needs none. Defaults are
/// written out too, so that a model keeps its meaning if those of the op change.
inline std::optional<Attribute> attribute_for(const Param& param, Value value) {
  if (value.kind == Value::Kind::none) {
    if (!param.default_value || param.default_value->kind == Value::Kind::none) return std::nullopt;
  } else if (is_numeric(param.type) || value.kind == Value::Kind::string) {
    return Attribute{param.name, std::move(value)};
  }
  return Attribute{concat({param.name, kLiteralSuffix}),
                   {.kind = Value::Kind::string, .text = literal_text(value)}};
}

/// For an argument that a node does not mention.
inline Value omitted_argument(const Param& param) {
  if (param.default_value) return *param.default_value;
  if (!param.type.is_optional()) fail({param.name, " is missing, and has no default"});
  return {};
}

OPWRIGHT_END_DETAIL
