// An argument as its caller laid it out, and what can be asked about that layout.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include <opwright/hosts/dlpack/tensor.hpp>
#include <opwright/registry/frame.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A borrowed array in any layout that DLPack or NumPy can describe.
struct Strided {
  std::byte* data;
  dl::Device device;
  dl::DataType type;
  size_t rank;
  const int64_t* sizes;
  const int64_t* strides;  // Null means contiguous.
  int64_t stride_unit;     // The bytes that a stride of 1 stands for.
  bool read_only = false;
  bool byte_swapped = false;

  template <dl::AnyTensor DLTensor>
  static Strided of(const DLTensor& source) {
    const auto tensor = std::bit_cast<dl::Tensor>(source);
    if (tensor.ndim < 0) fail({"its rank is ", tensor.ndim});
    if (tensor.ndim > 0 && tensor.shape == nullptr) fail({"its shape is null"});
    const auto rank = static_cast<size_t>(tensor.ndim);
    for (size_t d = 0; d < rank; ++d) {
      if (tensor.shape[d] < 0) fail({"its size in dimension ", d, " is ", tensor.shape[d]});
    }
    auto* data = static_cast<std::byte*>(tensor.data);
    if (element_count(tensor.shape, rank) != 0 && data == nullptr) fail({"its data is null"});
    if (data != nullptr) data += tensor.byte_offset;
    return {data,
            dl::compute_device(tensor.device),
            tensor.dtype,
            rank,
            tensor.shape,
            tensor.strides,
            tensor.dtype.bits / 8};
  }

  template <dl::AnyManaged Managed>
  static Strided of(const Managed& managed) {
    if constexpr (requires { managed.version; }) {
      if (managed.version.major != dl::kMajorVersion) {
        fail({"it has DLPack version ", managed.version.major, ", but opwright reads version ",
              dl::kMajorVersion});
      }
      Strided array = of(managed.dl_tensor);
      array.read_only = (managed.flags & dl::kReadOnly) != 0;
      return array;
    } else {
      return of(managed.dl_tensor);
    }
  }

  int64_t item_bytes() const { return type.bits / 8; }
  int64_t count() const { return element_count(sizes, rank); }

  int64_t byte_stride(size_t d) const {
    if (strides != nullptr) return strides[d] * stride_unit;
    return element_count(sizes + d + 1, rank - d - 1) * item_bytes();
  }

  /// Writes the strides in elements. Returns false if a kernel cannot address the elements.
  bool element_strides(int64_t* result) const {
    const int64_t item = item_bytes();  // A power of two.
    auto low_bits = reinterpret_cast<uintptr_t>(data);
    for (size_t d = 0; d < rank; ++d) {
      const int64_t stride = byte_stride(d);
      if (sizes[d] > 1) low_bits |= static_cast<uintptr_t>(stride);
      result[d] = stride / item;
    }
    return !byte_swapped && (low_bits & static_cast<uintptr_t>(item - 1)) == 0;
  }

  /// Calls `visit(first, count, byte_stride)` for each innermost row, in order.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    if (rank == 0) return visit(data, 1, item_bytes());
    if (count() != 0) visit_rows(data, 0, visit);
  }

 private:
  template <class Visit>
  void visit_rows(std::byte* first, size_t d, const Visit& visit) const {
    const int64_t stride = byte_stride(d);
    if (d + 1 == rank) return visit(first, sizes[d], stride);
    for (int64_t i = 0; i < sizes[d]; ++i) visit_rows(first + i * stride, d + 1, visit);
  }
};

/// One argument of a call: an array, or else a value, which is empty for a left-out optional.
struct Operand {
  bool is_array;
  opwright_value value;
  Strided array;
};

template <size_t Bytes>
void copy_row(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
              int64_t count, bool swap) {
  for (int64_t i = 0; i < count; ++i) {
    std::byte* item = to + i * to_stride;
    std::memcpy(item, from + i * from_stride, Bytes);
    if (swap) std::reverse(item, item + Bytes);
  }
}

enum class Direction : uint8_t { pack, unpack };

/// Copies between a CPU array and a contiguous one in the machine's byte order.
inline void copy_elements(const Strided& array, std::byte* packed, Direction direction) {
  const int64_t item = array.item_bytes();
  const auto copy = item == 1   ? copy_row<1>
                    : item == 2 ? copy_row<2>
                    : item == 4 ? copy_row<4>
                                : copy_row<8>;
  array.for_each_row([&](std::byte* row, int64_t count, int64_t stride) {
    if (direction == Direction::pack) copy(packed, item, row, stride, count, array.byte_swapped);
    if (direction == Direction::unpack) copy(row, stride, packed, item, count, array.byte_swapped);
    packed += count * item;
  });
}

/// False only if no two elements of `array` share memory.
inline bool may_overlap_itself(const Strided& array) {
  if (array.count() == 0) return false;
  // Each dimension must step over all that the finer ones cover.
  for (size_t d = 0; d < array.rank; ++d) {
    const int64_t step = std::abs(array.byte_stride(d));
    int64_t covered = array.item_bytes();
    for (size_t finer = 0; finer < array.rank; ++finer) {
      const int64_t finer_step = std::abs(array.byte_stride(finer));
      if (finer != d && finer_step <= step) covered += finer_step * (array.sizes[finer] - 1);
    }
    if (array.sizes[d] > 1 && step < covered) return true;
  }
  return false;
}

/// Whether the ranges of addresses meet. Interleaved arrays do, without sharing memory.
inline bool bounds_overlap(const Strided& a, const Strided& b) {
  const auto bounds = [](const Strided& array) {
    auto low = reinterpret_cast<intptr_t>(array.data);
    intptr_t high = low + array.item_bytes();
    for (size_t d = 0; d < array.rank; ++d) {
      const int64_t reach = array.byte_stride(d) * (array.sizes[d] - 1);
      (reach < 0 ? low : high) += reach;
    }
    return std::pair(low, high);
  };
  if (a.count() == 0 || b.count() == 0) return false;
  return bounds(a).first < bounds(b).second && bounds(b).first < bounds(a).second;
}

/// The exact answer, at the cost of sorting the addresses of `a` if the bounds overlap.
inline bool share_memory(const Strided& a, const Strided& b) {
  if (!bounds_overlap(a, b)) return false;
  if (a.data == b.data) return true;
  std::vector<const std::byte*> starts;
  a.for_each_row([&](const std::byte* row, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; ++i) starts.push_back(row + i * stride);
  });
  std::sort(starts.begin(), starts.end());
  bool shared = false;
  b.for_each_row([&](const std::byte* row, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count && !shared; ++i) {
      const std::byte* start = row + i * stride;
      const auto after = std::lower_bound(starts.begin(), starts.end(), start + b.item_bytes());
      shared = after != starts.begin() && after[-1] + a.item_bytes() > start;
    }
  });
  return shared;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
