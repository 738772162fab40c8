// Lets shape rules compute with the sizes of a call that PyTorch is tracing, from C++ or Python.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL

enum class Relation : uint8_t { equal, less, at_least };

/// `Tracer` has a type `Size`, which can be made from a number, and for such sizes `number`,
/// `apply`, `text`, and `assume` and `is_known` of a Relation.
template <class Tracer>
class TracedSizesOf : public SymbolicSizes {
 public:
  using Size = typename Tracer::Size;

  explicit TracedSizesOf(Tracer tracer = {}) : tracer_(std::move(tracer)) {}

  int64_t encode(const Size& size) { return codes_.encode(size, tracer_.number(size)); }
  Size decode(int64_t code) const { return codes_.decode(code); }

  int64_t constant(int64_t number) final { return encode(Size{number}); }

  int64_t calculate(char operation, int64_t a, int64_t b) final {
    const std::optional<int64_t> left = tracer_.number(decode(a));
    const std::optional<int64_t> right = tracer_.number(decode(b));
    if (left && right) return constant(detail::calculate(operation, *left, *right));
    return encode(tracer_.apply(operation, decode(a), decode(b)));
  }

  bool equal(int64_t a, int64_t b) const final {
    return tracer_.assume(Relation::equal, decode(a), decode(b));
  }

  bool non_negative(int64_t code) const final {
    return tracer_.assume(Relation::at_least, decode(code), decode(0));
  }

  bool less(int64_t a, int64_t b) const final {
    if (is_known(Relation::less, a, b)) return true;
    if (is_known(Relation::at_least, a, b) || is_known(Relation::equal, a, 0)) return false;
    // With sizes that depend on data, a stride is taken to be less than its multiples.
    return tracer_.is_known(Relation::equal, tracer_.apply('%', decode(b), decode(a)), decode(0));
  }

  std::optional<int64_t> broadcast(int64_t a, int64_t b) final {
    if (is_known(Relation::equal, a, 1)) return b;
    if (is_known(Relation::equal, b, 1) || equal(a, b)) return a;
    return std::nullopt;
  }

  std::string text(int64_t code) const final {
    const std::optional<int64_t> number = tracer_.number(decode(code));
    return number ? concat({*number}) : tracer_.text(decode(code));
  }

 private:
  bool is_known(Relation relation, int64_t a, int64_t b) const {
    return tracer_.is_known(relation, decode(a), decode(b));
  }

  Tracer tracer_;
  SizeCodes<Size> codes_;
};

OPWRIGHT_END_DETAIL
