// A call's arguments, as a host describes them to the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/abi.h>
#include <opwright/base/buffer.hpp>
#include <opwright/catalog/op.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

using Extents = std::span<const int64_t>;

/// The number of elements. Throws if it, or a stride of such a tensor, would overflow.
inline int64_t element_count(Extents sizes) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    empty = empty || size == 0;
    if (product_overflows(count, size == 0 ? 1 : size, count)) {
      fail({"the number of elements overflows"});
    }
  }
  return empty ? 0 : count;
}

/// The size of a contiguous tensor. Throws if it overflows.
inline size_t byte_count(Extents sizes, int64_t item_bytes) {
  int64_t bytes = 0;
  if (product_overflows(element_count(sizes), item_bytes, bytes)) {
    fail({"the number of bytes overflows"});
  }
  return static_cast<size_t>(bytes);
}

/// As in `[2, 3]`.
inline std::string sizes_text(Extents sizes) {
  std::string items;
  for (const int64_t size : sizes) append_item(items, {size});
  return concat({"[", items, "]"});
}

/// A tensor that a host lends for one call. To plan the call, its dtype and sizes are enough.
struct TensorRef {
  enum class Access : uint8_t {
    writable,
    read_only,
    copy,       // Its owner has handed over a copy, and would miss a write.
    immutable,  // A value in a graph. A kernel mutates a copy, which the host returns.
  };

  opwright_dtype dtype = OPWRIGHT_NO_DTYPE;
  std::string_view other_dtype = "another dtype";  // Its name, if no view can have it.
  Extents sizes{};

  std::byte* data = nullptr;
  int64_t item_bytes = dtype_info(dtype).bytes;
  const int64_t* strides = nullptr;  // Null means contiguous.
  int64_t stride_unit = item_bytes;  // The bytes that a stride of 1 stands for.
  Access access = Access::writable;
  bool byte_swapped = false;
  const void* buffer = nullptr;  // On a device with no addresses, what `data` is a place in.

  size_t rank() const { return sizes.size(); }
  size_t bytes() const { return byte_count(sizes, item_bytes); }

  std::string_view dtype_name() const {
    return dtype != OPWRIGHT_NO_DTYPE ? dtype_info(dtype).name : other_dtype;
  }

  int64_t byte_stride(size_t d) const {
    if (strides != nullptr) return strides[d] * stride_unit;
    return element_count(sizes.subspan(d + 1)) * item_bytes;
  }

  /// In elements, for a tensor that is addressable.
  int64_t stride(size_t d) const { return byte_stride(d) / item_bytes; }

  /// Whether a kernel can read each element where it is. `item_bytes` must be a power of two.
  bool is_addressable() const {
    if (element_count(sizes) == 0) return true;
    auto low_bits = reinterpret_cast<uintptr_t>(data);
    for (size_t d = 0; strides != nullptr && d < rank(); ++d) {
      if (sizes[d] > 1) low_bits |= static_cast<uintptr_t>(byte_stride(d));
    }
    return !byte_swapped && (low_bits & static_cast<uintptr_t>(item_bytes - 1)) == 0;
  }

  bool is_contiguous() const {
    if (strides == nullptr || element_count(sizes) == 0) return true;
    int64_t expected = item_bytes;
    for (size_t d = rank(); d-- > 0; expected *= sizes[d]) {
      if (sizes[d] != 1 && byte_stride(d) != expected) return false;
    }
    return true;
  }
};

/// FSDP and others free or shrink the storage of a tensor that keeps its sizes.
[[noreturn]] inline void storage_is_gone(const Param& param, size_t bytes) {
  fail({"the storage of ", param.name, " has been freed or shrunk, to ", bytes, " bytes"});
}

/// A tensor that is repeated to larger sizes. It borrows those.
class Repeated {
 public:
  Repeated(const TensorRef& own, Extents sizes)
      : strides_(sizes.size(),
                 [&](size_t d) {
                   const size_t missing = sizes.size() - own.rank();
                   const bool repeats = d < missing || own.sizes[d - missing] == 1;
                   return repeats ? 0 : own.byte_stride(d - missing);
                 }),
        tensor_(own) {
    tensor_.sizes = sizes;
    tensor_.strides = strides_.data();
    tensor_.stride_unit = 1;
  }

  const TensorRef& tensor() const { return tensor_; }

 private:
  Buffer<int64_t, 8> strides_;
  TensorRef tensor_;
};

/// The place of one tensor in a call.
struct Slot {
  const Param& param;
  size_t item = kNone;  // If the parameter is a list.

  /// As in `x` or `params[3]`.
  std::string name() const {
    return item == kNone ? param.name : concat({param.name, "[", item, "]"});
  }
};

/// One argument of a call: a tensor, a list of them, or else a value, which is empty if the
/// argument is left out. Each item of a list is an operand too.
struct Operand {
  Operand(const Param& argument, const TensorRef& given) : param(&argument), tensor(given) {}
  Operand(const Param& argument, const opwright_value& given) : param(&argument), value(given) {}

  Slot slot() const { return {*param, item}; }

  const Param* param;
  std::optional<TensorRef> tensor;
  opwright_value value{};  // For a list of tensors, it has only their count.
  const Operand* items = nullptr;
  size_t item = kNone;
};

/// For a portable op, one per argument.
using Operands = std::span<const Operand>;

/// The items of a list, or the operand itself if it is a tensor.
inline Operands tensors_of(const Operand& operand) {
  if (operand.tensor) return {&operand, 1};
  return {operand.items, operand.items != nullptr ? static_cast<size_t>(operand.value.count) : 0};
}

/// Owns the items of the lists of tensors that it builds.
class TensorLists {
 public:
  /// `describe(k)` gives a TensorRef.
  template <class Describe>
  Operand add(const Param& param, size_t count, const Describe& describe) {
    std::vector<Operand>& items = lists_.emplace_front();
    items.reserve(count);
    for (size_t k = 0; k < count; ++k) items.emplace_back(param, describe(k)).item = k;
    Operand list(param, opwright_value{1, {}, static_cast<int64_t>(count), nullptr, nullptr});
    list.items = items.data();
    return list;
  }

 private:
  std::forward_list<std::vector<Operand>> lists_;
};

OPWRIGHT_END_DETAIL
