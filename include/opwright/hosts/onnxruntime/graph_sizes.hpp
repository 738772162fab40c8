// Lets shape rules compute with the sizes in a graph, which may be unknown.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <opwright/base/sequence.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::ort {

/// A size in a graph: a number, a name, or neither.
struct GraphSize {
  std::optional<int64_t> value{};
  const char* name = "";
};

/// What is unknown is assumed to fit, since each run checks it.
class GraphSizes final : public SymbolicSizes {
 public:
  int64_t encode(GraphSize size) {
    if (size.value && *size.value >= 0) return *size.value;
    coded_.push_back(size);
    return -static_cast<int64_t>(coded_.size());
  }

  GraphSize decode(int64_t code) const {
    return code >= 0 ? GraphSize{code} : coded_[static_cast<size_t>(-code) - 1];
  }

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

  std::string text(int64_t code) const override {
    const GraphSize size = decode(code);
    return size.value ? concat({*size.value}) : size.name;
  }

 private:
  Sequence<GraphSize> coded_;  // The size with code -1 comes first.
};

}  // namespace detail::ort
OPWRIGHT_END_NAMESPACE
