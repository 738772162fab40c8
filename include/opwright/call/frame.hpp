// The values of one call, as a kernel's C entry point takes them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <opwright/abi.h>
#include <opwright/base/buffer.hpp>
#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL

class Frame {
 public:
  Frame(const Op& op, const Kernel& kernel)
      : op_(op),
        kernel_(kernel),
        values_(op.signature->param_count),
        views_(op.signature->param_count),
        wanted_(op.signature->param_count, [](size_t /*position*/) { return uint8_t{1}; }) {}

  const Op& op() const { return op_; }
  const Kernel& kernel() const { return kernel_; }
  const opwright_value& value(const Param& param) const { return values_[param.position]; }

  /// Sets a value as it is: a scalar, or with `{}` an optional that is left out.
  void set(const Param& param, const opwright_value& value) { values_[param.position] = value; }

  /// Sets a tensor whose sizes have been checked.
  void set_contiguous(const Param& param, void* data, Extents sizes) {
    auto& [view_sizes, view_strides] = views_[param.position];
    const size_t leading = sizes.size() - param.shape.dimensions.size();
    size_t rank = 0;
    if (param.shape.has_ellipsis) view_sizes[rank++] = element_count(sizes.first(leading));
    for (const int64_t size : sizes.subspan(leading)) view_sizes[rank++] = size;

    opwright_value& value = values_[param.position];
    value = {1, {}, element_count(sizes), view_sizes.data(), view_strides.data()};
    value.data = data;
    int64_t stride = 1;
    for (size_t d = rank; d-- > 0; stride *= view_sizes[d]) view_strides[d] = stride;
  }

  /// Likewise, with its own strides. Returns false if the kernel's view cannot have them.
  bool set_strided(const Param& param, const TensorRef& tensor) {
    if (!kernel_.has(param, OPWRIGHT_PARAM_STRIDED)) return false;
    set_contiguous(param, tensor.data, tensor.sizes);
    const size_t leading = tensor.rank() - param.shape.dimensions.size();
    int64_t* stride = views_[param.position].strides.data();
    if (param.shape.has_ellipsis && !fold(tensor, leading, *stride++)) return false;
    for (size_t d = leading; d < tensor.rank(); ++d) *stride++ = stride_of(tensor, d);
    return true;
  }

  void set_wanted(const Param& result, bool wanted) { wanted_[result.position] = wanted ? 1 : 0; }

  /// Runs the kernel, and throws what it reports. It fills in the fields of `host` that are its
  /// own.
  void run(opwright_host host) const {
    host.closure = kernel_.closure();
    host.wanted = wanted_.data();
    opwright_error error;
    error.size = sizeof(error);
    if (kernel_.portable()->run(values_.data(), &host, &error) == 0) return;
    for (const Param& argument : op_.arguments) {
      if (static_cast<int64_t>(argument.position) == error.param) {
        fail({argument.name, ": ", error.message});
      }
    }
    fail({error.message});
  }

 private:
  struct ViewLayout {
    ViewLayout() {}  // NOLINT(modernize-use-equals-default): each call would pay for the zeros.

    std::array<int64_t, kMaxViewRank> sizes;
    std::array<int64_t, kMaxViewRank> strides;
  };

  static int64_t stride_of(const TensorRef& tensor, size_t d) {
    return tensor.byte_stride(d) / tensor.item_bytes;
  }

  /// Finds one stride that steps through the leading dimensions, if there is one.
  static bool fold(const TensorRef& tensor, size_t leading, int64_t& stride) {
    int64_t covered = 1;
    stride = 0;
    for (size_t d = leading; d-- > 0; covered *= tensor.sizes[d]) {
      if (tensor.sizes[d] == 1) continue;
      if (covered == 1) stride = stride_of(tensor, d);
      if (stride_of(tensor, d) != stride * covered) return false;
    }
    return true;
  }

  const Op& op_;
  const Kernel& kernel_;
  // One of each per parameter.
  Buffer<opwright_value> values_;
  Buffer<ViewLayout> views_;
  Buffer<uint8_t> wanted_;
};

OPWRIGHT_END_DETAIL
