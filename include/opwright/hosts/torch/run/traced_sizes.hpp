// Lets shape rules compute with the SymInts of a call that is being traced.
#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/SymIntArrayRef.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opwright/shape/traced.hpp>

OPWRIGHT_BEGIN_DETAIL

struct SymIntTracer {
  using Size = c10::SymInt;

  static std::optional<int64_t> number(const Size& size) {
    return size.is_heap_allocated() ? std::nullopt : std::optional(size.as_int_unchecked());
  }

  static Size apply(char operation, const Size& a, const Size& b) {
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

  static c10::SymBool claim(Relation relation, const Size& a, const Size& b) {
    if (relation == Relation::equal) return a.sym_eq(b);
    return relation == Relation::less ? a.sym_lt(b) : a.sym_ge(b);
  }

  static bool assume(Relation relation, const Size& a, const Size& b) {
    return claim(relation, a, b).expect_true(__FILE__, __LINE__);
  }

  static bool is_known(Relation relation, const Size& a, const Size& b) {
    return claim(relation, a, b).guard_or_false(__FILE__, __LINE__);
  }

  static std::string text(const Size& size) { return size.toSymNode()->str(); }
};

class TracedSizes final : public TracedSizesOf<SymIntTracer> {
 public:
  /// The codes live as long as this object.
  c10::IntArrayRef encode_all(c10::SymIntArrayRef sizes) {
    std::vector<int64_t>& codes = shapes_.emplace_back();
    for (const c10::SymInt& size : sizes) codes.push_back(encode(size));
    return {codes.data(), codes.size()};
  }

 private:
  std::vector<std::vector<int64_t>> shapes_;
};

OPWRIGHT_END_DETAIL
