// Lets shape rules compute with the SymInts of a call that is being traced.
#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/SymIntArrayRef.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include <opwright/base/sequence.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class TracedSizes final : public SymbolicSizes {
 public:
  OPWRIGHT_COLD int64_t encode(c10::SymInt size) {
    if (is_number(size) && size.as_int_unchecked() >= 0) return size.as_int_unchecked();
    coded_.push_back(std::move(size));
    return -static_cast<int64_t>(coded_.size());
  }

  /// The codes live as long as this object.
  OPWRIGHT_COLD c10::IntArrayRef encode_all(c10::SymIntArrayRef sizes) {
    Sequence<int64_t>& codes = shapes_.push_back({});
    for (const c10::SymInt& size : sizes) codes.push_back(encode(size));
    return {codes.data(), codes.size()};
  }

  OPWRIGHT_COLD c10::SymInt decode(int64_t code) const {
    return code >= 0 ? c10::SymInt(code) : coded_[static_cast<size_t>(-code) - 1];
  }

  OPWRIGHT_COLD int64_t constant(int64_t number) override { return encode(number); }

  OPWRIGHT_COLD int64_t calculate(char operation, int64_t a, int64_t b) override {
    return encode(apply(operation, decode(a), decode(b)));
  }

  OPWRIGHT_COLD bool equal(int64_t a, int64_t b) const override {
    return decode(a).sym_eq(decode(b)).expect_true(__FILE__, __LINE__);
  }

  OPWRIGHT_COLD bool non_negative(int64_t code) const override {
    return decode(code).sym_ge(0).expect_true(__FILE__, __LINE__);
  }

  OPWRIGHT_COLD std::string text(int64_t code) const override {
    const c10::SymInt size = decode(code);
    return is_number(size) ? concat({size.as_int_unchecked()}) : size.toSymNode()->str();
  }

 private:
  static bool is_number(const c10::SymInt& size) { return !size.is_heap_allocated(); }

  OPWRIGHT_COLD static c10::SymInt apply(char operation, const c10::SymInt& a,
                                         const c10::SymInt& b) {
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

  Sequence<c10::SymInt> coded_;  // The size with code -1 comes first.
  Sequence<Sequence<int64_t>> shapes_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
