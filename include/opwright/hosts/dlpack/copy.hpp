// Copies between an array of any layout and a contiguous one, in the CPU's memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL

enum class Direction : uint8_t { pack, unpack };

/// A complex number has two `Parts`, each with its own byte order.
template <size_t Bytes, size_t Parts = 1>
void copy_row(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
              int64_t count, bool swap) {
  for (int64_t i = 0; i < count; ++i) {
    std::byte* item = to + i * to_stride;
    std::memcpy(item, from + i * from_stride, Bytes);
    for (size_t part = 0; swap && part < Bytes; part += Bytes / Parts) {
      std::reverse(item + part, item + part + Bytes / Parts);
    }
  }
}

/// Calls `visit(first, count, byte_stride)` for each innermost row from dimension `d` on, in order.
template <class Visit>
void visit_rows(const TensorRef& array, std::byte* first, size_t d, const Visit& visit) {
  if (array.rank() == 0) return visit(first, 1, array.item_bytes);
  const int64_t stride = array.byte_stride(d);
  if (d + 1 == array.rank()) return visit(first, array.sizes[d], stride);
  for (int64_t i = 0; i < array.sizes[d]; ++i) visit_rows(array, first + i * stride, d + 1, visit);
}

/// `packed` is in the machine's byte order.
inline void copy_elements(const TensorRef& array, std::byte* packed, Direction direction) {
  if (element_count(array.sizes) == 0) return;
  const int64_t item = array.item_bytes;
  const auto copy = item == 1                 ? copy_row<1>
                    : item == 2               ? copy_row<2>
                    : item == 4               ? copy_row<4>
                    : item == 16              ? copy_row<16, 2>
                    : is_complex(array.dtype) ? copy_row<8, 2>
                                              : copy_row<8>;
  visit_rows(array, array.data, 0, [&](std::byte* row, int64_t count, int64_t stride) {
    if (direction == Direction::pack) copy(packed, item, row, stride, count, array.byte_swapped);
    if (direction == Direction::unpack) copy(row, stride, packed, item, count, array.byte_swapped);
    packed += count * item;
  });
}

OPWRIGHT_END_DETAIL
