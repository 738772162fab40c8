// Checks a call's shapes against the shape text, and gives the shapes of its results.
// Real calls, fakes and shape inference all use this, so they cannot disagree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/base/buffer.hpp>
#include <opwright/registry/op.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The sizes of a tensor argument, or the one value of an integer argument.
struct Extents {
  const int64_t* sizes;
  size_t rank;  // kNone if the argument is left out or is of another kind.

  static constexpr Extents absent() { return {nullptr, kNone}; }
};

/// Errors do not name the op: the host does that, for these and for the kernel's.
class Sizes {
 public:
  /// `arguments` has one entry per argument of the portable `op`, and must outlive this object.
  /// With `symbolic`, all sizes that go in and come out are its codes.
  Sizes(const Op& op, const Extents* arguments, SymbolicSizes* symbolic = nullptr)
      : op_(op),
        arguments_(arguments),
        symbolic_(symbolic),
        values_(op.symbols.size()),
        origins_(op.symbols.size()) {
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      origins_[i] = op.symbols[i].argument;
      if (origins_[i] != kNone) values_[i] = *arguments[origins_[i]].sizes;
    }
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      if (is_given_tensor(i)) bind(i);
    }
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      if (!op.symbols[i].formula.empty()) compute(i);
    }
  }

  size_t rank(const Param& result) const {
    return result.shape.dimensions.size() + (result.shape.batched ? batch_rank_ : 0);
  }

  /// Writes the `rank(result)` sizes of a result.
  OPWRIGHT_GLUE void fill(const Param& result, int64_t* sizes) const {
    for (size_t d = 0; result.shape.batched && d < batch_rank_; ++d) {
      *sizes++ = arguments_[batch_origin_].sizes[d];
    }
    for (const Term& term : result.shape.dimensions) {
      *sizes = value(term);
      if (!non_negative(*sizes)) {
        mismatch({result.name, " would have a negative size: ", op_.symbols[term.symbol].name,
                  " = ", text_of(*sizes)});
      }
      ++sizes;
    }
  }

 private:
  bool equal(int64_t a, int64_t b) const {
    return a == b || (symbolic_ != nullptr && symbolic_->equal(a, b));
  }

  bool non_negative(int64_t size) const {
    return size >= 0 || (symbolic_ != nullptr && symbolic_->non_negative(size));
  }

  int64_t apply(char operation, int64_t a, int64_t b) const {
    return symbolic_ != nullptr ? symbolic_->calculate(operation, a, b)
                                : calculate(operation, a, b);
  }

  OPWRIGHT_COLD std::string text_of(int64_t size) const {
    return symbolic_ != nullptr ? symbolic_->text(size) : concat({size});
  }

  bool is_given_tensor(size_t argument) const {
    return op_.arguments[argument].type.holds_tensors() && arguments_[argument].rank != kNone;
  }

  int64_t value(const Term& term) const {
    if (term.symbol != kNone) return values_[term.symbol];
    return symbolic_ != nullptr ? symbolic_->constant(term.literal) : term.literal;
  }

  OPWRIGHT_GLUE void bind(size_t argument) {
    const Shape& shape = op_.arguments[argument].shape;
    const auto [sizes, rank] = arguments_[argument];
    const size_t named = shape.dimensions.size();
    if (shape.batched ? rank < named : rank != named) wrong_rank(argument);
    if (shape.batched) bind_batch(argument, rank - named);
    for (size_t d = rank - named; d < rank; ++d) {
      const Term& term = shape.dimensions[d - (rank - named)];
      if (term.symbol != kNone && origins_[term.symbol] == kNone) {
        values_[term.symbol] = sizes[d];
        origins_[term.symbol] = argument;
      } else if (!equal(sizes[d], value(term))) {
        wrong_size(argument, d, term);
      }
    }
  }

  void bind_batch(size_t argument, size_t rank) {
    if (batch_origin_ == kNone) {
      batch_origin_ = argument;
      batch_rank_ = rank;
      return;
    }
    bool same = rank == batch_rank_;
    for (size_t d = 0; same && d < rank; ++d) {
      same = equal(arguments_[argument].sizes[d], arguments_[batch_origin_].sizes[d]);
    }
    if (!same) wrong_batch(argument, rank);
  }

  OPWRIGHT_GLUE void compute(size_t index) {
    const Symbol& symbol = op_.symbols[index];
    Buffer<int64_t> stack(symbol.formula.size());
    size_t top = 0;
    for (const Term& term : symbol.formula) {
      if (term.operation == 0) {
        stack[top++] = value(term);
      } else {
        --top;
        stack[top - 1] = apply(term.operation, stack[top - 1], stack[top]);
      }
    }
    if (origins_[index] != kNone && !equal(values_[index], stack[0])) {
      mismatch({symbol.name, " = ", text_of(values_[index]), " (from ",
                op_.arguments[origins_[index]].name, "), but the shape function gives ",
                text_of(stack[0])});
    }
    values_[index] = stack[0];
  }

  OPWRIGHT_COLD std::string sizes_text(size_t argument, size_t count) const {
    std::string items;
    for (size_t d = 0; d < count; ++d) {
      append_item(items, {text_of(arguments_[argument].sizes[d])});
    }
    return concat({"[", items, "]"});
  }

  [[noreturn]] OPWRIGHT_COLD void wrong_rank(size_t argument) const {
    const Param& param = op_.arguments[argument];
    mismatch({param.name, " has rank ", arguments_[argument].rank, ", but needs rank ",
              param.shape.dimensions.size(), param.shape.batched ? " or more" : ""});
  }

  [[noreturn]] OPWRIGHT_COLD void wrong_batch(size_t argument, size_t rank) const {
    mismatch({op_.arguments[argument].name, " has ... = ", sizes_text(argument, rank),
              ", but ... = ", sizes_text(batch_origin_, batch_rank_), " (from ",
              op_.arguments[batch_origin_].name, ")"});
  }

  [[noreturn]] OPWRIGHT_COLD void wrong_size(size_t argument, size_t d, const Term& term) const {
    const Param& param = op_.arguments[argument];
    std::string text = concat({param.name, " has ", text_of(arguments_[argument].sizes[d])});
    if (param.shape.dimensions.size() == 2) {
      text += d + 1 == arguments_[argument].rank ? " columns" : " rows";
    } else {
      append(text, {" in dimension ", d});
    }
    if (term.symbol == kNone) mismatch({text, ", but needs ", term.literal});
    mismatch({text, ", but ", op_.symbols[term.symbol].name, " = ", text_of(value(term)), " (from ",
              op_.arguments[origins_[term.symbol]].name, ")"});
  }

  [[noreturn]] OPWRIGHT_COLD void mismatch(Pieces headline) const {
    std::string expected;
    std::string got;
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (!is_given_tensor(i)) continue;
      const Param& param = op_.arguments[i];
      append(expected, {"  ", param.name, ": ", op_.symbols.text(param.shape)});
      append(got, {"  ", param.name, ": ", sizes_text(i, arguments_[i].rank)});
    }
    if (expected.empty()) fail(headline);
    fail({concat(headline), "\n  expected", expected, "\n  got     ", got});
  }

  const Op& op_;
  const Extents* arguments_;
  SymbolicSizes* symbolic_;
  Buffer<int64_t> values_;
  Buffer<size_t> origins_;  // The argument that gave each value.
  size_t batch_origin_ = kNone;
  size_t batch_rank_ = 0;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
