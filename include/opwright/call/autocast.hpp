// The dtypes that autocast gives the tensors of a call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include <opwright/call/select.hpp>

OPWRIGHT_BEGIN_DETAIL

struct CastOperand {
  const Param* param;
  opwright_dtype dtype;
};

class CastPlan {
 public:
  /// `lower` is autocast's own dtype, and `out_dtype` the one that the call asks for, if any.
  CastPlan(const Op& op, std::span<const CastOperand> operands, opwright_dtype lower,
           std::string_view out_dtype)
      : op_(op),
        common_(op.autocast == "lower_precision" ? lower
                : op.autocast == "float32"       ? OPWRIGHT_FLOAT32
                                                 : widest(operands)),
        variant_(nearest_kernel(op, operands, out_dtype)) {
    const auto first = std::ranges::find_if(operands, [](const CastOperand& operand) {
      return is_castable(operand) || (!operand.param->mutated && operand.dtype == OPWRIGHT_FLOAT64);
    });
    // An ATen op does not say which of its results have the dtype that is asked for.
    const bool is_asked_for = !op.portable() && dtype_info(common_).name == out_dtype;
    if (op.casts_back && !is_asked_for && first != operands.end()) original_ = first->dtype;
  }

  /// A view with a fixed element type, or an accumulator's, gets the type that its kernel takes.
  opwright_dtype of_argument(const CastOperand& operand) const {
    const opwright_dtype wanted = variant_ != nullptr ? variant_->dtype(*operand.param) : common_;
    return is_castable(operand) && is_floating(wanted) ? wanted : operand.dtype;
  }

  /// For `cast_back`.
  opwright_dtype of_result(const Param& result, opwright_dtype dtype) const {
    const bool is_cast = dtype == common_ && original_ != OPWRIGHT_NO_DTYPE && !result.hidden;
    return is_cast && follows_inputs(result) ? original_ : dtype;
  }

  opwright_dtype common() const { return common_; }

 private:
  /// As for built-in ops, float64 and float8 stay. A cast of a mutated argument would lose the
  /// write.
  static bool is_castable(const CastOperand& operand) {
    return !operand.param->mutated && is_floating(operand.dtype) &&
           operand.dtype != OPWRIGHT_FLOAT64 && dtype_info(operand.dtype).bytes > 1;
  }

  /// False for a result whose dtype the caller chooses, or the kernel fixes, as an accumulator's.
  bool follows_inputs(const Param& result) const {
    if (!op_.portable()) return true;
    bool is_chosen = op_.chosen_result != kNone;
    for (const Kernel& kernel : op_.kernels) {
      if (kernel.portable() == nullptr) continue;
      const opwright_dtype own = kernel.dtype(result);
      if (kernel.element_type() == original_ && own == common_) return false;
      is_chosen = is_chosen && own == kernel.dtype(op_.results[op_.chosen_result]);
    }
    return !is_chosen;
  }

  static opwright_dtype widest(std::span<const CastOperand> operands) {
    opwright_dtype found = OPWRIGHT_NO_DTYPE;
    for (const CastOperand& operand : operands) {
      if (!is_castable(operand)) continue;
      found =
          found == OPWRIGHT_NO_DTYPE || found == operand.dtype ? operand.dtype : OPWRIGHT_FLOAT32;
    }
    return found != OPWRIGHT_NO_DTYPE ? found : OPWRIGHT_FLOAT32;
  }

  /// Of the portable kernels whose first type variable is the common dtype, the one that needs the
  /// fewest casts, or null.
  const Kernel* nearest_kernel(const Op& op, std::span<const CastOperand> operands,
                               std::string_view out_dtype) const {
    constexpr int64_t kImpossible = 1U << 30U;
    const Kernel* best = nullptr;
    int64_t fewest = INT64_MAX;
    for (const Kernel& kernel : op.kernels) {
      if (kernel.portable() == nullptr) continue;
      if (kernel.element_type() != OPWRIGHT_NO_DTYPE && kernel.element_type() != common_) continue;
      int64_t casts = 0;
      for (const CastOperand& operand : operands) {
        if (kernel.dtype(*operand.param) == operand.dtype) continue;
        casts += is_castable(operand) ? 1 : kImpossible;
      }
      if (op.out_dtype != kNone && chosen_dtype(op, kernel) != out_dtype) casts += kImpossible;
      if (casts < fewest) best = &kernel;
      fewest = std::min(fewest, casts);
    }
    return best;
  }

  const Op& op_;
  opwright_dtype common_;
  const Kernel* variant_;
  opwright_dtype original_ = OPWRIGHT_NO_DTYPE;  // Of the first floating-point input.
};

OPWRIGHT_END_DETAIL
