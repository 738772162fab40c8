// The rules for a call that mutates. They hold for ATen ops too, with one operand per tensor.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include <opwright/call/overlap.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether the caller's own memory is to change.
inline bool is_written(const Operand& operand) {
  return operand.param->mutated && operand.tensor &&
         operand.tensor->access != TensorRef::Access::immutable;
}

/// The memory that a call writes to. It is sorted, since lists can hold thousands of tensors.
class Writes {
 public:
  /// Throws if a write is not allowed, or if two could collide. It borrows `operands`.
  explicit Writes(Operands operands) : regions_(count_written(operands)) {
    if (regions_.size() == 0) return;
    Region* next = regions_.begin();
    for (const Operand& operand : operands) {
      for (const Operand& each : tensors_of(operand)) {
        if (!is_written(each)) continue;
        require_writable(each);
        const Bounds bounds(*each.tensor);
        *next++ = {&each, bounds.begin, bounds.end};
      }
    }
    std::ranges::sort(regions_, {}, &Region::begin);
    for (Region* region = regions_.begin() + 1; region != regions_.end(); ++region) {
      if (const Operand* other = find(*region->operand->tensor, region->begin, region)) {
        collide(other, region->operand);
      }
      region->reach = std::max(region->reach, region[-1].reach);
    }
  }

  /// Whether an input needs a copy, so that the kernel reads the values from before the call, as it
  /// would in a compiled graph.
  bool overwrite(const TensorRef& input) const {
    if (regions_.size() == 0) return false;
    const Bounds bounds(input);
    const Region* behind = std::ranges::lower_bound(regions_, bounds.end, {}, &Region::begin);
    return find(input, bounds.begin, behind) != nullptr;
  }

 private:
  struct Region {
    const Operand* operand;
    intptr_t begin;
    intptr_t reach;  // The highest end of this and all earlier regions.
  };

  static size_t count_written(Operands operands) {
    size_t count = 0;
    for (const Operand& operand : operands) {
      if (!operand.param->mutated) continue;
      count += static_cast<size_t>(std::ranges::count_if(tensors_of(operand), is_written));
    }
    return count;
  }

  static void require_writable(const Operand& operand) {
    const TensorRef& tensor = *operand.tensor;
    if (tensor.access == TensorRef::Access::read_only) {
      fail({"it writes ", operand.slot().name(), ", which is read-only"});
    }
    if (tensor.access == TensorRef::Access::copy) {
      fail({"it writes ", operand.slot().name(),
            ", which was exported as a copy, so the write would be lost"});
    }
    if (overlaps_itself(tensor)) {
      fail({operand.slot().name(),
            " is mutated, but several of its elements share memory. Pass a copy"});
    }
  }

  [[noreturn]] static void collide(const Operand* a, const Operand* b) {
    if (std::pair(b->param->index, b->item) < std::pair(a->param->index, a->item)) std::swap(a, b);
    fail({a->slot().name(), " and ", b->slot().name(), " are both mutated, but they overlap"});
  }

  /// One of the regions before `behind` that shares memory with a tensor from `begin` on, or null.
  const Operand* find(const TensorRef& tensor, intptr_t begin, const Region* behind) const {
    for (; behind != regions_.begin() && behind[-1].reach > begin; --behind) {
      if (share_memory(*behind[-1].operand->tensor, tensor)) return behind[-1].operand;
    }
    return nullptr;
  }

  Buffer<Region, 8> regions_;
};

/// The warning for a mutated argument that is copied in and out, the first time. Otherwise nothing.
inline std::string copy_warning(const Op& op, const Param& param, size_t bytes) {
  if (!op.copy_warning.claim()) return {};
  const std::string fix = op.portable() ? "declare the view opwright::strided"
                                        : concat({"say .strided(\"", param.name, "\")"});
  return named_error(op,
                     concat({"the kernel cannot take ", param.name,
                             " with its layout, so each such call copies all its ", bytes,
                             " bytes in and out. Pass a contiguous, aligned tensor, or ", fix}));
}

OPWRIGHT_END_DETAIL
