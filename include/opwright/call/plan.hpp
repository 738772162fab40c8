// What a call of a portable op will do, decided before any memory is touched. Real calls, fakes and
// shape inference all use this, so they cannot disagree.
#pragma once

#include <cstdint>
#include <string_view>

#include <opwright/call/select.hpp>
#include <opwright/call/sizes.hpp>

OPWRIGHT_BEGIN_DETAIL

class Plan {
 public:
  /// Throws if the dtypes or the sizes do not fit. It borrows `operands`. With `symbolic`, all
  /// sizes that go in and come out are its codes, as
  /// shape/arithmetic.hpp describes them.
  Plan(const Op& op, Operands operands, std::string_view device, SymbolicSizes* symbolic = nullptr)
      : kernel_(select_kernel(op, operands, device)), sizes_(op, operands, symbolic) {}

  const Kernel& kernel() const { return kernel_; }

  opwright_dtype dtype_of(const Param& result) const { return kernel_.dtype(result); }

  /// What `...` stands for.
  Extents batch() const { return sizes_.batch(); }

  /// A trimmed result has all the rows that are allocated.
  Buffer<int64_t, 8> sizes_of(const Param& result) const { return sizes_.of(result); }

 private:
  const Kernel& kernel_;
  Sizes sizes_;
};

/// The rows that a trimmed `result` keeps: the kernel's `count`, if it is within those `allocated`.
inline int64_t kept_rows(const Op& op, const Param& result, int64_t count, int64_t allocated,
                         SymbolicSizes* symbolic = nullptr) {
  const bool fits = symbolic == nullptr
                        ? count >= 0 && count <= allocated
                        : symbolic->non_negative(count) &&
                              symbolic->non_negative(symbolic->calculate('-', allocated, count));
  if (fits) return count;
  const auto text = [&](int64_t size) {
    return symbolic != nullptr ? symbolic->text(size) : concat({size});
  };
  fail({"the kernel set ", op.results[result.cut_to].name, " to ", text(count), ", but ",
        result.name, " has ", text(allocated), " rows"});
}

OPWRIGHT_END_DETAIL
