// The loops of a formula's call, and the tensors that they step through.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <opwright/abi.h>
#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The loops, as `opwright_value` describes them.
struct Nest {
  explicit Nest(const int64_t* given, bool has_row = false) : sizes(given) {
    for (; sizes[depth] != 1 || (has_row && depth == 0); ++depth) count *= sizes[depth];
  }

  /// Whether a tensor with these strides has the loops' elements one after the other.
  bool is_dense(const int64_t* strides) const {
    int64_t expected = 1;
    for (int d = 0; d < depth; expected *= sizes[d++]) {
      if (strides[d] != expected) return false;
    }
    return true;
  }

  /// The number of elements of a result.
  int64_t count_of(const int64_t* strides) const {
    int64_t kept = 1;
    for (int d = 0; d < depth; ++d) kept *= strides[d] != 0 ? sizes[d] : 1;
    return kept;
  }

  /// Where a tensor is in a turn of the innermost loop.
  OPWRIGHT_DETAIL_NO_INLINE int64_t offset_of(int64_t turn, const int64_t* strides) const {
    int64_t offset = 0;
    for (int d = 0; d + 1 < depth; turn /= sizes[d++]) offset += turn % sizes[d] * strides[d];
    return depth > 0 ? offset + turn * strides[depth - 1] : 0;
  }

  const int64_t* sizes;
  int depth = 0;
  int64_t count = 1;  // Of the innermost loop's turns in all.
};

/// A tensor in the loops. A kernel's inputs and results are one list, so this has no const.
/// A result that nobody needs has no data.
struct NestedTensor {
  NestedTensor() = default;
  NestedTensor(const void* first, const int64_t* loops, const int64_t* steps)
      : data(const_cast<void*>(first)), sizes(loops), strides(steps) {}

  void* data = nullptr;
  const int64_t* sizes = nullptr;
  const int64_t* strides = nullptr;
  bool is_sum = false;  // It is the gradient of a tensor that was broadcast.
};

inline bool has_sums(const NestedTensor* tensors, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    if (tensors[k].is_sum) return true;
  }
  return false;
}

/// What one element of a tensor stands for.
enum class Coverage : uint8_t { element, element_of_row, row };

/// What the kernel of a formula takes in place of In, if `T` is const, and of Out.
template <class T, Coverage Each>
struct FormulaView : NestedTensor {
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using Plain = NestedTensor;
  using Input = FormulaView<const T, Each>;
  struct Shape {
    static constexpr std::string_view text = Each == Coverage::element_of_row ? "... n" : "...";
  };
  static constexpr bool kIsPerRow = Each == Coverage::row;
  static constexpr uint32_t kFlags =
      OPWRIGHT_PARAM_ELEMENTWISE | (std::is_const_v<T> ? 0U : uint32_t{OPWRIGHT_PARAM_RESULT});
};

OPWRIGHT_END_DETAIL
