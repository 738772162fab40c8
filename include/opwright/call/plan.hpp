// What a call of a portable op will do, decided before any memory is touched. Real calls, fakes and
// shape inference all use this, so they cannot disagree.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <opwright/call/layout.hpp>
#include <opwright/call/select.hpp>
#include <opwright/call/sizes.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The length of the call's lists of tensors, or 0. Throws if they differ.
inline size_t list_length(const Op& op, Operands operands) {
  if (op.first_list == kNone) return 0;
  const Operand& first = operands[op.first_list];
  for (const Operand& other : operands) {
    if (!other.param->is_tensor_list() || other.value.count == first.value.count) continue;
    fail({"its lists have one length, but ", first.param->name, " has ", first.value.count,
          " tensors and ", other.param->name, " has ", other.value.count});
  }
  return static_cast<size_t>(first.value.count);
}

/// Tensors of rank 0 would broadcast to rows of one element, and so gain a dimension.
inline void require_rows(Operands operands) {
  for (const Operand& operand : operands) {
    if (operand.tensor && operand.tensor->rank() > 0) return;
  }
  fail({"it works along the last dimension, but all of its tensors have rank 0"});
}

class Plan {
 public:
  /// Throws if the dtypes or the sizes do not fit. It borrows `operands`. With `symbolic`, all
  /// sizes and strides that go in and come out are its codes.
  Plan(const Op& op, Operands operands, std::string_view device, SymbolicSizes* symbolic = nullptr)
      : op_(op),
        operands_(operands),
        arithmetic_(symbolic),
        kernel_(select_kernel(op, operands, device)),
        length_(list_length(op, operands)),
        sizes_(op, operands, arithmetic_) {
    for (size_t item = 0; item < length_; ++item) sizes_at(item);
    if (op.is_rowwise) require_rows(operands);
  }

  const Kernel& kernel() const { return kernel_; }
  opwright_dtype dtype_of(const Param& result) const { return kernel_.dtype(result); }

  /// Those of the tensors that are in no list.
  const Sizes& sizes() const { return sizes_; }

  /// Of each list.
  size_t length() const { return length_; }

  /// How many tensors a result has: none if nobody needs it, and one per position for a list.
  size_t count_of(const Param& result) const {
    if (result.needed_by != kNone) return operands_[result.needed_by].value.integer != 0 ? 1 : 0;
    return result.is_tensor_list() ? length_ : 1;
  }

  /// Calls `visit(slot)` for each of them.
  template <class Visit>
  void for_each_tensor(const Param& result, const Visit& visit) const {
    for (size_t k = 0, count = count_of(result); k < count; ++k) {
      visit(Slot{result, result.is_tensor_list() ? k : kNone});
    }
  }

  /// A trimmed result has all the rows that are allocated.
  Buffer<int64_t, 8> sizes_of(Slot slot) const {
    return slot.item == kNone ? sizes_.of(slot.param) : sizes_at(slot.item).of(slot.param);
  }

  /// For a result that follows its inputs. Without `follow`, it is the contiguous one.
  Layout layout_of(const Param& result, bool follow = true) const {
    const size_t leading = result.shape.has_ellipsis ? sizes_.batch().size() : 0;
    const size_t named = result.shape.dimensions.size();
    if (!follow) return {leading + named, 0, {}, arithmetic_};
    if (op_.is_formula()) {
      // Gradients of rows do not line up with the other tensors. They follow the formula's own.
      const auto end = std::ranges::find_if(
          operands_, [&](const Operand& operand) { return op_.is_per_row(*operand.param); });
      return {leading + named, leading + named, Operands(operands_.begin(), end), arithmetic_,
              op_.is_per_row(result) ? 1U : 0U};
    }
    // A view has one stride for all of `...`, so those dimensions stay outermost.
    return {leading + named, named, operands_.subspan(result.layout_like, 1), arithmetic_};
  }

 private:
  Sizes sizes_at(size_t item) const { return {op_, operands_, arithmetic_, item}; }

  const Op& op_;
  Operands operands_;
  Arithmetic arithmetic_;
  const Kernel& kernel_;
  size_t length_;
  Sizes sizes_;
};

/// The rows that a trimmed `result` keeps: the kernel's `count`, if it is within those `allocated`.
inline int64_t kept_rows(const Op& op, const Param& result, int64_t count, int64_t allocated,
                         Arithmetic arithmetic = Arithmetic()) {
  if (arithmetic.non_negative(count) &&
      arithmetic.non_negative(arithmetic.calculate('-', allocated, count))) {
    return count;
  }
  fail({"the kernel set ", op.results[result.cut_to].name, " to ", arithmetic.text(count), ", but ",
        result.name, " has ", arithmetic.text(allocated), " rows"});
}

OPWRIGHT_END_DETAIL
