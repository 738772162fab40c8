// Turns the dimensions of a formula's call into as few loops as its tensors allow.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <opwright/call/layout.hpp>

OPWRIGHT_BEGIN_DETAIL

/// `opwright_value` describes the outcome.
class NestPlan {
 public:
  /// `sizes` are those that the tensors broadcast to.
  NestPlan(const Op& op, Extents sizes, const Layout& layout)
      : op_(op),
        order_(sizes.size(), [&](size_t loop) { return layout.order()[loop]; }),
        width_(sizes.size() + 1),
        sizes_(width_, [](size_t /*loop*/) { return 1; }),
        strides_(width_ * op.signature->param_count) {
    if (op.is_rowwise) {
      size_t* const row = std::ranges::find(order_, 0U);
      std::rotate(order_.begin(), row, row + 1);
    }
    for (size_t loop = 0; loop < sizes.size(); ++loop) {
      sizes_[loop] = sizes[sizes.size() - 1 - order_[loop]];
    }
  }

  /// The value for a tensor. It is complete after `merge`.
  opwright_value add(const Param& param, const TensorRef& tensor) {
    int64_t* strides = &strides_[param.position * width_];
    const size_t lacking = op_.is_per_row(param) ? 1 : 0;
    for (size_t loop = lacking; loop < order_.size(); ++loop) {
      const size_t from_end = order_[loop] - lacking;
      if (from_end >= tensor.rank()) continue;
      const size_t d = tensor.rank() - 1 - from_end;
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

  /// Drops the loops of one turn, and joins each that only continues the one inside it. A row stays
  /// as it is.
  void merge() {
    const size_t first = op_.is_rowwise ? 1 : 0;
    const bool is_empty = element_count(Extents(sizes_).subspan(first)) == 0;
    size_t depth = first;
    for (size_t loop = first; loop < order_.size(); ++loop) {
      if (sizes_[loop] == 1) continue;
      if (depth > first && (is_empty || continues(loop, depth - 1))) {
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

  const Op& op_;
  Buffer<size_t, 8> order_;  // The dimension of each loop, counted from the end.
  size_t width_;
  Buffer<int64_t, 8> sizes_;
  Buffer<int64_t, 64> strides_;  // `width_` for each parameter.
};

OPWRIGHT_END_DETAIL
