// What shape rules need from a type of size. A host with symbolic sizes specialises it.
#pragma once

#include <cstdint>
#include <string>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A symbolic type answers `equal` and `non_negative` with true if they can be assumed.
template <class Size>
struct Arithmetic;

template <>
struct Arithmetic<int64_t> {
  static bool equal(int64_t a, int64_t b) { return a == b; }
  static bool non_negative(int64_t size) { return size >= 0; }
  static std::string text(int64_t size) { return concat({size}); }

  /// Applies a Term's operation, or throws if the result is no int64.
  static int64_t apply(char operation, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflows = false;
    switch (operation) {
      case '<': return a < b ? a : b;
      case '>': return a > b ? a : b;
      case '+': overflows = __builtin_add_overflow(a, b, &result); break;
      case '-': overflows = __builtin_sub_overflow(a, b, &result); break;
      case '*': overflows = __builtin_mul_overflow(a, b, &result); break;
      default:
        if (b == 0) fail({"the shape function divides ", a, " by zero"});
        if (b == -1) return operation == '%' ? 0 : apply('-', 0, a);
        const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        if (operation == '%') return a % b + (rounded_up ? b : 0);
        return a / b - (rounded_up ? 1 : 0);
    }
    if (overflows) fail({"a size overflows: ", a, " ", std::string_view(&operation, 1), " ", b});
    return result;
  }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
