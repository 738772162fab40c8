// Matrices whose element type is a value, so that one compiled kernel serves three dtypes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <opwright/kernel.hpp>

namespace tuned {

/// How a number is stored. All arithmetic is in float32.
enum class Element : uint8_t { float32, float16, bfloat16 };

/// The Element for the `T` of a kernel.
template <class T>
inline constexpr Element kElement = std::is_same_v<T, opwright::float16>    ? Element::float16
                                    : std::is_same_v<T, opwright::bfloat16> ? Element::bfloat16
                                                                            : Element::float32;

/// A borrowed matrix, which may be the first of a batch. Strides count elements.
template <class Byte>
struct Matrix {
  Byte* data;
  Element element;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;
  int64_t batch_stride = 0;

  /// Another matrix of the batch.
  Matrix operator[](int64_t batch) const { return moved(batch * batch_stride, rows, columns); }

  /// `height` rows and `width` columns, from (`row`, `column`) on.
  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return moved(row * row_stride + column * column_stride, height, width);
  }

  /// `height` whole rows, from `row` on.
  Matrix slice(int64_t row, int64_t height) const { return block(row, 0, height, columns); }

  Matrix transposed() const {
    return {data, element, columns, rows, column_stride, row_stride, batch_stride};
  }

 private:
  Matrix moved(int64_t offset, int64_t height, int64_t width) const {
    // An empty tensor may have no address to count from.
    Byte* first = data == nullptr ? data : data + offset * (element == Element::float32 ? 4 : 2);
    return {first, element, height, width, row_stride, column_stride, batch_stride};
  }
};

/// A matrix to read, with any strides.
using Source = Matrix<const std::byte>;

/// A matrix to write, whose rows are contiguous.
using Target = Matrix<std::byte>;

/// The Source for an In, or the Target for an Out, of the shape "... rows columns".
template <class View>
auto matrices(const View& view) {
  using Byte =
      std::conditional_t<std::is_const_v<typename View::element_type>, const std::byte, std::byte>;
  return Matrix<Byte>{reinterpret_cast<Byte*>(view.data()),
                      kElement<typename View::value_type>,
                      view.size(1),
                      view.size(2),
                      view.stride(1),
                      view.stride(2),
                      view.stride(0)};
}

/// Contiguous rows of floats, `stride` apart: what the arithmetic works on.
template <class Float>
struct Rows {
  Float* data;
  int64_t stride;

  Float* operator[](int64_t row) const { return data + row * stride; }

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer does.
  operator Rows<const float>() const
    requires(!std::is_const_v<Float>)
  {
    return {data, stride};
  }
};

/// How many pieces of `size` cover `count`.
constexpr int64_t pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// The least multiple of `size` that is not below `count`.
constexpr int64_t round_up(int64_t count, int64_t size) { return pieces(count, size) * size; }

}  // namespace tuned
