// Lets shape rules compute with the SymInts of a call that is being traced.
#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/SymIntArrayRef.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL

class TracedSizes final : public SymbolicSizes {
 public:
  int64_t encode(const c10::SymInt& size) {
    return codes_.encode(size,
                         is_number(size) ? std::optional(size.as_int_unchecked()) : std::nullopt);
  }

  /// The codes live as long as this object.
  c10::IntArrayRef encode_all(c10::SymIntArrayRef sizes) {
    std::vector<int64_t>& codes = shapes_.emplace_back();
    for (const c10::SymInt& size : sizes) codes.push_back(encode(size));
    return {codes.data(), codes.size()};
  }

  c10::SymInt decode(int64_t code) const { return codes_.decode(code); }

  int64_t constant(int64_t number) override { return encode(number); }

  int64_t calculate(char operation, int64_t a, int64_t b) override {
    return encode(apply(operation, decode(a), decode(b)));
  }

  bool equal(int64_t a, int64_t b) const override {
    return decode(a).sym_eq(decode(b)).expect_true(__FILE__, __LINE__);
  }

  bool non_negative(int64_t code) const override {
    return decode(code).sym_ge(0).expect_true(__FILE__, __LINE__);
  }

  bool less(int64_t a, int64_t b) const override {
    const c10::SymInt left = decode(a);
    const c10::SymInt right = decode(b);
    if (is_known(left.sym_lt(right))) return true;
    if (is_known(left.sym_ge(right)) || is_known(left.sym_eq(0))) return false;
    // With sizes that depend on data, a stride is taken to be less than its multiples.
    return is_known((right % left).sym_eq(0));
  }

  std::optional<int64_t> broadcast(int64_t a, int64_t b) override {
    if (is_known(decode(a).sym_eq(1))) return b;
    if (is_known(decode(b).sym_eq(1)) || equal(a, b)) return a;
    return std::nullopt;
  }

  std::string text(int64_t code) const override {
    const c10::SymInt size = decode(code);
    return is_number(size) ? concat({size.as_int_unchecked()}) : size.toSymNode()->str();
  }

 private:
  static bool is_number(const c10::SymInt& size) { return !size.is_heap_allocated(); }

  static bool is_known(const c10::SymBool& claim) {
    return claim.guard_or_false(__FILE__, __LINE__);
  }

  static c10::SymInt apply(char operation, const c10::SymInt& a, const c10::SymInt& b) {
    if (is_number(a) && is_number(b)) {
      return detail::calculate(operation, a.as_int_unchecked(), b.as_int_unchecked());
    }
    switch (operation) {
      case '<': return a.min(b);
      case '>': return a.max(b);
      case '+': return a + b;
      case '-': return a - b;
      case '*': return a * b;
      case '/': return a / b;
      default: return a % b;
    }
  }

  SizeCodes<c10::SymInt> codes_;
  std::vector<std::vector<int64_t>> shapes_;
};

OPWRIGHT_END_DETAIL
