// Lets shape rules compute with the sizes in a graph, which may be unknown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

/// A size in a graph: a number, a name, or neither.
struct GraphSize {
  std::optional<int64_t> value{};
  const char* name = "";
};

/// What is unknown is assumed to fit, since each run checks it.
class GraphSizes final : public SymbolicSizes {
 public:
  int64_t encode(GraphSize size) { return codes_.encode(size, size.value); }
  GraphSize decode(int64_t code) const { return codes_.decode(code); }

  int64_t constant(int64_t number) override { return encode({number}); }

  int64_t calculate(char operation, int64_t a, int64_t b) override {
    const std::optional<int64_t> left = decode(a).value;
    const std::optional<int64_t> right = decode(b).value;
    return left && right ? constant(detail::calculate(operation, *left, *right)) : encode({});
  }

  bool equal(int64_t a, int64_t b) const override {
    const std::optional<int64_t> left = decode(a).value;
    const std::optional<int64_t> right = decode(b).value;
    return !left || !right || left == right;
  }

  bool non_negative(int64_t code) const override { return decode(code).value.value_or(0) >= 0; }

  bool less(int64_t a, int64_t b) const override { return a >= 0 && a < b; }

  std::optional<int64_t> broadcast(int64_t a, int64_t b) override {
    const GraphSize left = decode(a);
    const GraphSize right = decode(b);
    if (left.value && right.value) return detail::broadcast(a, b);
    if (left.value) return a == 1 ? b : a;
    if (right.value) return b == 1 ? a : b;
    // Either may turn out to be 1.
    return std::string_view(left.name) == right.name ? a : encode({});
  }

  std::string text(int64_t code) const override {
    const GraphSize size = decode(code);
    return size.value ? concat({*size.value}) : size.name;
  }

 private:
  SizeCodes<GraphSize> codes_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
