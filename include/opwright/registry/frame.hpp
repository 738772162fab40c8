// Lays out the values of one call to a portable kernel, and makes the call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <opwright/base/abi.h>
#include <opwright/base/buffer.hpp>
#include <opwright/registry/op.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The number of elements. Throws if it, or a stride of such a tensor, would overflow.
inline int64_t element_count(const int64_t* sizes, size_t rank) {
  int64_t count = 1;
  bool empty = false;
  for (size_t d = 0; d < rank; ++d) {
    empty = empty || sizes[d] == 0;
    const int64_t size = sizes[d] == 0 ? 1 : sizes[d];
    if (__builtin_mul_overflow(count, size, &count)) fail({"the number of elements overflows"});
  }
  return empty ? 0 : count;
}

inline bool is_contiguous(const int64_t* sizes, const int64_t* strides, size_t rank) {
  int64_t expected = 1;
  for (size_t d = rank; d-- > 0;) {
    if (sizes[d] != 1 && strides[d] != expected) return false;
    expected *= sizes[d];
  }
  return true;
}

/// A host sets every argument and result, then runs it. Errors do not name the op.
class Frame {
 public:
  Frame(const Op& op, const Kernel& kernel)
      : op_(op),
        kernel_(kernel),
        values_(op.signature->param_count),
        extents_(op.signature->param_count) {}

  /// Sets an argument that is no tensor, or with `{}` an optional that is left out.
  void set(const Param& param, const opwright_value& value) { values_[param.slot] = value; }

  /// Sets a tensor whose shape has been checked. `strides` count elements; null means contiguous.
  /// Returns false if the kernel cannot take this layout and needs a contiguous copy.
  OPWRIGHT_GLUE bool set_tensor(const Param& param, const void* data, const int64_t* sizes,
                                const int64_t* strides, size_t rank) {
    const int64_t count = element_count(sizes, rank);
    const size_t leading = rank - param.shape.dimensions.size();
    const size_t first_named = param.shape.batched ? 1 : 0;
    const size_t view_rank = first_named + param.shape.dimensions.size();
    auto& [view_sizes, view_strides] = extents_[param.slot];

    if (param.shape.batched) view_sizes[0] = element_count(sizes, leading);
    for (size_t d = leading; d < rank; ++d) view_sizes[first_named + d - leading] = sizes[d];

    if (strides == nullptr || count == 0 || is_contiguous(sizes, strides, rank)) {
      int64_t stride = 1;
      for (size_t d = view_rank; d-- > 0; stride *= view_sizes[d]) view_strides[d] = stride;
    } else {
      if (!kernel_.has(param, OPWRIGHT_PARAM_STRIDED)) return false;
      if (param.shape.batched && !fold(sizes, strides, leading, view_strides[0])) return false;
      for (size_t d = leading; d < rank; ++d) view_strides[first_named + d - leading] = strides[d];
    }
    opwright_value& value = values_[param.slot];
    value = {1, {}, count, view_sizes.data(), view_strides.data()};
    value.data = const_cast<void*>(data);  // NOLINT(cppcoreguidelines-pro-type-const-cast)
    return true;
  }

  /// What has been set for a parameter.
  const opwright_value& value(const Param& param) const { return values_[param.slot]; }

  /// Runs the kernel, and throws what it reports.
  void run(const opwright_host& host) const {
    opwright_error error;
    error.size = sizeof(error);
    if (kernel_.portable()->run(values_.data(), &host, &error) == 0) return;
    for (const Param& argument : op_.arguments) {
      if (static_cast<int64_t>(argument.slot) == error.param) {
        fail({argument.name, ": ", error.message});
      }
    }
    fail({error.message});
  }

 private:
  struct ViewExtents {
    std::array<int64_t, kMaxViewRank> sizes;
    std::array<int64_t, kMaxViewRank> strides;
  };

  /// Finds one stride that steps through the leading dimensions, if there is one.
  static bool fold(const int64_t* sizes, const int64_t* strides, size_t leading, int64_t& stride) {
    int64_t covered = 1;
    stride = 0;
    for (size_t d = leading; d-- > 0;) {
      if (sizes[d] == 1) continue;
      if (covered == 1) stride = strides[d];
      if (strides[d] != stride * covered) return false;
      covered *= sizes[d];
    }
    return true;
  }

  const Op& op_;
  const Kernel& kernel_;
  Buffer<opwright_value> values_;
  Buffer<ViewExtents> extents_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
