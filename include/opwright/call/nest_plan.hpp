// Turns the dimensions of an elementwise call into as few loops as its tensors allow.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/call/layout.hpp>

OPWRIGHT_BEGIN_DETAIL

/// `opwright_value` describes the outcome.
class NestPlan {
 public:
  NestPlan(const Op& op, Extents batch, const Layout& layout)
      : order_(layout.order()),
        width_(batch.size() + 1),
        sizes_(
            width_,
            [&](size_t d) { return d < batch.size() ? batch[batch.size() - 1 - order_[d]] : 1; }),
        strides_(width_ * op.signature->param_count) {}

  /// The value for a tensor. It is complete after `merge`.
  opwright_value add(const Param& param, const TensorRef& tensor) {
    int64_t* strides = &strides_[param.position * width_];
    for (size_t loop = 0; loop < order_.size(); ++loop) {
      if (order_[loop] >= tensor.rank()) continue;
      const size_t d = tensor.rank() - 1 - order_[loop];
      if (tensor.sizes[d] != 1) strides[loop] = tensor.stride(d);
    }
    opwright_value value{1, {}, element_count(tensor.sizes), sizes_.data(), strides};
    value.data = tensor.data;
    return value;
  }

  /// The value for a result that nobody needs.
  opwright_value skip(const Param& result) {
    return {0, {}, 0, sizes_.data(), &strides_[result.position * width_]};
  }

  /// Drops the loops of one turn, and joins each that only continues the one inside it.
  void merge() {
    const bool is_empty = element_count(sizes_) == 0;
    size_t depth = 0;
    for (size_t loop = 0; loop < order_.size(); ++loop) {
      if (sizes_[loop] == 1) continue;
      if (depth > 0 && (is_empty || continues(loop, depth - 1))) {
        sizes_[depth - 1] *= sizes_[loop];
        continue;
      }
      sizes_[depth] = sizes_[loop];
      for (size_t at = 0; at < strides_.size(); at += width_)
        strides_[at + depth] = strides_[at + loop];
      ++depth;
    }
    sizes_[depth] = 1;
    if (depth > OPWRIGHT_MOST_LOOPS) {
      fail({"the layouts of its tensors need ", depth, " nested loops, but the limit is ",
            OPWRIGHT_MOST_LOOPS, ". Expand them to one shape, and make them contiguous"});
    }
  }

 private:
  bool continues(size_t loop, size_t inner) const {
    for (size_t at = 0; at < strides_.size(); at += width_) {
      if (strides_[at + loop] != strides_[at + inner] * sizes_[inner]) return false;
    }
    return true;
  }

  const Buffer<size_t, 8>& order_;
  size_t width_;
  Buffer<int64_t, 8> sizes_;
  Buffer<int64_t, 64> strides_;  // `width_` for each parameter.
};

OPWRIGHT_END_DETAIL
