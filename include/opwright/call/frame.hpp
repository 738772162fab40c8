// The values of one call, as a kernel's C entry point takes them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include <opwright/abi.h>
#include <opwright/base/buffer.hpp>
#include <opwright/call/plan.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The tensor behind a value that a kernel is given.
inline TensorRef describe_view(const opwright_value& value, opwright_dtype dtype,
                               const Shape& shape) {
  return {.dtype = dtype,
          .sizes = {value.sizes, shape.dimensions.size() + (shape.has_ellipsis ? 1 : 0)},
          .data = static_cast<std::byte*>(value.data),
          .strides = value.strides};
}

class Frame {
 public:
  /// Calls `run_kernel` with another host than the one that it is given.
  using Wrapper = std::function<void(const opwright_host&)>;

  Frame(const Op& op, const Plan& plan)
      : op_(op),
        plan_(plan),
        values_(op.signature->param_count + item_count(op, plan)),
        views_(values_.size()),
        wanted_(op.signature->param_count, [](size_t /*position*/) { return uint8_t{1}; }) {}

  const Op& op() const { return op_; }
  const Kernel& kernel() const { return plan_.kernel(); }
  const Sizes& sizes() const { return plan_.sizes(); }
  const opwright_value& value(const Param& param) const { return values_[param.position]; }

  /// Sets a value as it is: a scalar, or with `{}` an optional that is left out.
  void set(const Param& param, const opwright_value& value) {
    if (param.position != kNone) values_[param.position] = value;
  }

  /// Makes room for the tensors of a list.
  void begin_list(const Param& param) {
    opwright_value& list = values_[param.position];
    list = {1, {}, static_cast<int64_t>(plan_.length()), nullptr, nullptr};
    list.items = values_.data() + next_item_;
    next_item_ += plan_.length();
  }

  /// Sets a tensor whose sizes have been checked.
  void set_contiguous(Slot slot, void* data, Extents sizes) {
    const Shape& shape = slot.param.shape;
    const size_t index = index_of(slot);
    auto& [view_sizes, view_strides] = views_[index];
    const size_t leading = sizes.size() - shape.dimensions.size();
    size_t rank = 0;
    if (shape.has_ellipsis) view_sizes[rank++] = element_count(sizes.first(leading));
    for (const int64_t size : sizes.subspan(leading)) view_sizes[rank++] = size;
    opwright_value& value = values_[index];
    value = {1, {}, element_count(sizes), view_sizes.data(), view_strides.data()};
    value.data = data;
    int64_t stride = 1;
    for (size_t d = rank; d-- > 0; stride *= view_sizes[d]) view_strides[d] = stride;
  }

  /// Likewise, with its own strides. Returns false if the kernel's view cannot have them.
  bool set_strided(Slot slot, const TensorRef& tensor) {
    const Shape& shape = slot.param.shape;
    set_contiguous(slot, tensor.data, tensor.sizes);
    if (tensor.is_contiguous()) return true;
    if (!kernel().has(slot.param, OPWRIGHT_PARAM_STRIDED)) return false;
    const size_t leading = tensor.rank() - shape.dimensions.size();
    int64_t* stride = views_[index_of(slot)].strides.data();
    if (shape.has_ellipsis && !fold(tensor, leading, *stride++)) return false;
    for (size_t d = leading; d < tensor.rank(); ++d) *stride++ = tensor.stride(d);
    return true;
  }

  void set_wanted(const Param& result, bool wanted) { wanted_[result.position] = wanted ? 1 : 0; }

  bool is_wanted(const Param& result) const { return wanted_[result.position] != 0; }

  void keep_to_one_thread() { has_one_thread_ = true; }
  void wrap_host(const Wrapper* wrapper) { wrapper_ = wrapper; }

  /// Runs the kernel, and throws what it reports. It fills in the fields of `host` that are its
  /// own.
  void run(opwright_host host) const {
    host.closure = kernel().closure();
    host.wanted = wanted_.data();
    if (has_one_thread_) {
      host.thread_count = [](void* /*self*/) { return int64_t{1}; };
      host.parallel_for = [](void* /*self*/, int64_t count, int64_t /*grain*/, opwright_task task,
                             void* data) {
        task(data, 0, count);
        return 0;
      };
    }
    wrapper_ != nullptr ? (*wrapper_)(host) : run_kernel(host);
  }

  void run_kernel(const opwright_host& host) const {
    opwright_error error;
    error.size = sizeof(error);
    const int status = kernel().portable()->run(values_.data(), &host, &error);
    if (status == 0) return;
    if (status == OPWRIGHT_KERNEL_FAULT) blame_kernel({error.message});
    for (const Param& argument : op_.arguments) {
      if (std::cmp_equal(argument.position, error.param)) {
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

  static size_t item_count(const Op& op, const Plan& plan) {
    if (plan.length() == 0) return 0;
    return plan.length() *
           static_cast<size_t>(std::ranges::count_if(op.arguments, &Param::is_tensor_list) +
                               std::ranges::count_if(op.results, &Param::is_tensor_list));
  }

  size_t index_of(Slot slot) const {
    if (slot.item == kNone) return slot.param.position;
    return static_cast<size_t>(value(slot.param).items - values_.data()) + slot.item;
  }

  /// Finds one stride that steps through the leading dimensions, if there is one.
  static bool fold(const TensorRef& tensor, size_t leading, int64_t& stride) {
    int64_t covered = 1;
    stride = 0;
    for (size_t d = leading; d-- > 0; covered *= tensor.sizes[d]) {
      if (tensor.sizes[d] == 1) continue;
      if (covered == 1) stride = tensor.stride(d);
      if (tensor.stride(d) != stride * covered) return false;
    }
    return true;
  }

  const Op& op_;
  const Plan& plan_;
  // One of each per parameter, and then per tensor of a list.
  Buffer<opwright_value> values_;
  Buffer<ViewLayout> views_;
  Buffer<uint8_t> wanted_;  // By parameter.
  size_t next_item_ = op_.signature->param_count;
  bool has_one_thread_ = false;
  const Wrapper* wrapper_ = nullptr;
};

OPWRIGHT_END_DETAIL
