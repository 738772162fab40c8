// The order in memory of results that follow their inputs, as in PyTorch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include <opwright/base/buffer.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Dimensions are counted from the end here, where tensors that broadcast line up: 0 is the last.
class Layout {
 public:
  /// The first of `models` that has strides along two dimensions decides their order. With none,
  /// results are contiguous. Only the last `movable` dimensions change places. The models have
  /// `dropped` more dimensions at their end.
  Layout(size_t rank, size_t movable, Operands models, Arithmetic arithmetic, size_t dropped = 0)
      : models_(models),
        arithmetic_(arithmetic),
        dropped_(dropped),
        order_(rank, [](size_t d) { return d; }) {
    // An insertion sort, in which a dimension that nothing decides keeps its place.
    for (size_t next = 1; next < movable; ++next) {
      size_t place = next;
      for (size_t inner = next; inner-- > 0;) {
        const std::optional<bool> moves = lies_inside(order_[place], order_[inner]);
        if (!moves) continue;
        if (!*moves) break;
        std::swap(order_[place], order_[inner]);
        place = inner;
      }
    }
  }

  /// The innermost dimension first.
  const Buffer<size_t, 8>& order() const { return order_; }

  /// In elements, for a dense tensor that may lack leading dimensions.
  Buffer<int64_t, 8> strides_of(Extents sizes) const {
    return {sizes.size(), [&](size_t d) {
              int64_t stride = 1;
              for (const size_t* inner = order_.begin(); *inner != sizes.size() - 1 - d; ++inner) {
                if (*inner >= sizes.size()) continue;
                const int64_t size = sizes[sizes.size() - 1 - *inner];
                stride = arithmetic_.calculate('*', stride, arithmetic_.calculate('>', size, 1));
              }
              return stride;
            }};
  }

 private:
  std::optional<bool> lies_inside(size_t a, size_t b) const {
    for (const Operand& model : models_) {
      if (!model.tensor) continue;
      const int64_t first = stride_along(*model.tensor, a + dropped_);
      const int64_t second = stride_along(*model.tensor, b + dropped_);
      if (first == 0 || second == 0) continue;
      if (arithmetic_.less(first, second)) return true;
      if (arithmetic_.less(second, first)) return false;
    }
    return std::nullopt;
  }

  /// 0 if the tensor does not move along that dimension.
  int64_t stride_along(const TensorRef& tensor, size_t from_end) const {
    if (from_end >= tensor.rank()) return 0;
    const size_t d = tensor.rank() - 1 - from_end;
    if (arithmetic_.less(tensor.sizes[d], 2)) return 0;
    if (arithmetic_.is_symbolic()) return tensor.strides[d];
    return std::abs(tensor.byte_stride(d));
  }

  Operands models_;
  Arithmetic arithmetic_;
  size_t dropped_;
  Buffer<size_t, 8> order_;
};

OPWRIGHT_END_DETAIL
