// What shape rules compute with: numbers, or a host's symbolic sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Applies a Term's operation, or throws if the result is no int64.
inline int64_t calculate(char operation, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflows = false;
  switch (operation) {
    case '<': return a < b ? a : b;
    case '>': return a > b ? a : b;
    case '+': overflows = sum_overflows(a, b, result); break;
    case '-': overflows = difference_overflows(a, b, result); break;
    case '*': overflows = product_overflows(a, b, result); break;
    default:
      if (b == 0) fail({"the shape function divides ", a, " by zero"});
      if (b == -1) return operation == '%' ? 0 : calculate('-', 0, a);
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      if (operation == '%') return a % b + (rounded_up ? b : 0);
      return a / b - (rounded_up ? 1 : 0);
  }
  if (overflows) fail({"a size overflows: ", a, " ", std::string_view(&operation, 1), " ", b});
  return result;
}

/// The size that two broadcast to, if they do.
inline std::optional<int64_t> broadcast(int64_t a, int64_t b) {
  if (a != b && a != 1 && b != 1) return std::nullopt;
  return a == 1 ? b : a;
}

/// The sizes of one call whose values a host may not know. Shape rules see a code for each, so they
/// are compiled once for all kinds of size. A number from 0 up is its own code, and any other size
/// has a negative one.
class SymbolicSizes {
 public:
  /// The code of any number.
  virtual int64_t constant(int64_t number) = 0;
  /// As `detail::calculate`, from codes to a code.
  virtual int64_t calculate(char operation, int64_t a, int64_t b) = 0;
  /// Whether that is so, or can be assumed.
  virtual bool equal(int64_t a, int64_t b) const = 0;
  /// Likewise.
  virtual bool non_negative(int64_t code) const = 0;
  /// Whether `a` is known to be less than `b`. Nothing is assumed.
  virtual bool less(int64_t a, int64_t b) const = 0;
  /// The size that two broadcast to, if they do or can be assumed to.
  virtual std::optional<int64_t> broadcast(int64_t a, int64_t b) = 0;
  virtual std::string text(int64_t code) const = 0;

 protected:
  ~SymbolicSizes() = default;
};

/// Computes with numbers, or with the codes of `symbolic` if there is one.
class Arithmetic {
 public:
  explicit Arithmetic(SymbolicSizes* symbolic = nullptr) : symbolic_(symbolic) {}

  bool is_symbolic() const { return symbolic_ != nullptr; }

  int64_t constant(int64_t number) const {
    return is_symbolic() ? symbolic_->constant(number) : number;
  }
  int64_t calculate(char operation, int64_t a, int64_t b) const {
    return is_symbolic() ? symbolic_->calculate(operation, a, b)
                         : detail::calculate(operation, a, b);
  }
  bool equal(int64_t a, int64_t b) const {
    return a == b || (is_symbolic() && symbolic_->equal(a, b));
  }
  bool non_negative(int64_t a) const {
    return a >= 0 || (is_symbolic() && symbolic_->non_negative(a));
  }
  bool less(int64_t a, int64_t b) const { return is_symbolic() ? symbolic_->less(a, b) : a < b; }
  std::optional<int64_t> broadcast(int64_t a, int64_t b) const {
    return is_symbolic() ? symbolic_->broadcast(a, b) : detail::broadcast(a, b);
  }
  std::string text(int64_t a) const { return is_symbolic() ? symbolic_->text(a) : concat({a}); }

  /// `a / b`, if that is whole or can be assumed to be.
  std::optional<int64_t> exact_quotient(int64_t a, int64_t b) const {
    if (b == 0 || !equal(calculate('%', a, b), 0)) return std::nullopt;
    return calculate('/', a, b);
  }

 private:
  SymbolicSizes* symbolic_;
};

/// Keeps the sizes that negative codes stand for, in a host's own type.
template <class Size>
class SizeCodes {
 public:
  /// `number` is the value of `size`, if that is known.
  int64_t encode(Size size, std::optional<int64_t> number) {
    if (number && *number >= 0) return *number;
    sizes_.push_back(std::move(size));
    return -static_cast<int64_t>(sizes_.size());
  }

  Size decode(int64_t code) const {
    return code >= 0 ? Size{code} : sizes_[static_cast<size_t>(-code) - 1];
  }

 private:
  std::vector<Size> sizes_;
};

OPWRIGHT_END_DETAIL
