// Checks a call's shapes against the shape text, and gives the shapes of its results.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <opwright/base/buffer.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL

class Sizes {
 public:
  /// It borrows `operands`. With `symbolic`, all sizes that go in and come out are its codes.
  Sizes(const Op& op, Operands operands, SymbolicSizes* symbolic = nullptr)
      : op_(op),
        operands_(operands),
        symbolic_(symbolic),
        known_(op.symbols.size()),
        broadcast_(op.is_elementwise() ? highest_rank(operands) : 0,
                   [](size_t /*d*/) { return 1; }),
        batch_(broadcast_) {
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      const size_t argument = op.symbols[i].argument;
      if (argument != kNone) known_[i] = {operands[argument].value.integer, argument};
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].tensor) op.is_elementwise() ? bind_by_broadcast(i) : bind(i);
    }
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      if (!op.symbols[i].formula.empty()) compute(i);
    }
  }

  /// What `...` stands for.
  Extents batch() const { return batch_; }

  /// The sizes of a result, or of a mutated argument.
  Buffer<int64_t, 8> of(const Param& result) const {
    if (result.fake_like != kNone) {
      const Extents model = sizes_of(result.fake_like);
      return {model.size(), [&](size_t d) { return model[d]; }};
    }
    const size_t leading = result.shape.has_ellipsis ? batch_.size() : 0;
    return {leading + result.shape.dimensions.size(), [&](size_t d) {
              return d < leading ? batch_[d]
                                 : size_of(result, result.shape.dimensions[d - leading]);
            }};
  }

 private:
  /// The value of a symbol, and the argument that gave it.
  struct Known {
    int64_t value = 0;
    size_t origin = kNone;
  };

  static size_t highest_rank(Operands operands) {
    size_t rank = 0;
    for (const Operand& operand : operands) {
      if (operand.tensor) rank = std::max(rank, operand.tensor->rank());
    }
    return rank;
  }

  Extents sizes_of(size_t argument) const { return operands_[argument].tensor->sizes; }

  int64_t size_of(const Param& result, const Term& term) const {
    const int64_t size = value(term);
    if (!non_negative(size)) {
      mismatch({result.name, " would have a negative size: ", op_.symbols[term.symbol].name, " = ",
                text_of(size)});
    }
    return size;
  }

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

  std::string text_of(int64_t size) const {
    return symbolic_ != nullptr ? symbolic_->text(size) : concat({size});
  }

  int64_t value(const Term& term) const {
    if (term.symbol != kNone) return known_[term.symbol].value;
    return symbolic_ != nullptr ? symbolic_->constant(term.literal) : term.literal;
  }

  void bind(size_t argument) {
    const Shape& shape = op_.arguments[argument].shape;
    const Extents sizes = sizes_of(argument);
    const size_t rank = sizes.size();
    const size_t named = shape.dimensions.size();
    if (shape.has_ellipsis ? rank < named : rank != named) wrong_rank(argument);
    if (shape.has_ellipsis) bind_batch(argument, sizes.first(rank - named));
    for (size_t d = rank - named; d < rank; ++d) {
      const Term& term = shape.dimensions[d - (rank - named)];
      if (term.symbol != kNone && known_[term.symbol].origin == kNone) {
        known_[term.symbol] = {sizes[d], argument};
      } else if (!equal(sizes[d], value(term))) {
        wrong_size(argument, d, term);
      }
    }
  }

  void bind_batch(size_t argument, Extents batch) {
    if (batch_origin_ == kNone) {
      batch_origin_ = argument;
      batch_ = batch;
      return;
    }
    bool same = batch.size() == batch_.size();
    for (size_t d = 0; same && d < batch.size(); ++d) same = equal(batch[d], batch_[d]);
    if (!same) wrong_batch(argument, batch);
  }

  void bind_by_broadcast(size_t argument) {
    const Extents sizes = sizes_of(argument);
    int64_t* common = broadcast_.end() - sizes.size();
    for (size_t d = 0; d < sizes.size(); ++d) {
      const std::optional<int64_t> size = symbolic_ != nullptr
                                              ? symbolic_->broadcast(common[d], sizes[d])
                                              : broadcast(common[d], sizes[d]);
      if (!size) {
        mismatch({op_.arguments[argument].name, " does not broadcast: it has ", text_of(sizes[d]),
                  " in dimension ", d, ", where an earlier tensor has ", text_of(common[d])});
      }
      common[d] = *size;
    }
  }

  void compute(size_t index) {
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
    if (known_[index].origin != kNone && !equal(known_[index].value, stack[0])) {
      mismatch({symbol.name, " = ", text_of(known_[index].value), " (from ",
                op_.arguments[known_[index].origin].name, "), but the shape function gives ",
                text_of(stack[0])});
    }
    known_[index].value = stack[0];
  }

  std::string text_of(Extents sizes) const {
    std::string items;
    for (const int64_t size : sizes) append_item(items, {text_of(size)});
    return concat({"[", items, "]"});
  }

  [[noreturn]] void wrong_rank(size_t argument) const {
    const Param& param = op_.arguments[argument];
    mismatch({param.name, " has rank ", sizes_of(argument).size(), ", but needs rank ",
              param.shape.dimensions.size(), param.shape.has_ellipsis ? " or more" : ""});
  }

  [[noreturn]] void wrong_batch(size_t argument, Extents batch) const {
    mismatch({op_.arguments[argument].name, " has ... = ", text_of(batch),
              ", but ... = ", text_of(batch_), " (from ", op_.arguments[batch_origin_].name, ")"});
  }

  [[noreturn]] void wrong_size(size_t argument, size_t d, const Term& term) const {
    const Param& param = op_.arguments[argument];
    std::string text = concat({param.name, " has ", text_of(sizes_of(argument)[d])});
    if (param.shape.dimensions.size() == 2) {
      text += d + 1 == sizes_of(argument).size() ? " columns" : " rows";
    } else {
      append(text, {" in dimension ", d});
    }
    if (term.symbol == kNone) mismatch({text, ", but needs ", term.literal});
    mismatch({text, ", but ", op_.symbols[term.symbol].name, " = ", text_of(value(term)), " (from ",
              op_.arguments[known_[term.symbol].origin].name, ")"});
  }

  [[noreturn]] void mismatch(Pieces headline) const {
    std::string expected;
    std::string got;
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (!operands_[i].tensor) continue;
      const Param& param = op_.arguments[i];
      append(expected, {"  ", param.name, ": ", op_.symbols.text(param.shape)});
      append(got, {"  ", param.name, ": ", text_of(sizes_of(i))});
    }
    if (expected.empty()) fail(headline);
    fail({concat(headline), "\n  expected", expected, "\n  got     ", got});
  }

  const Op& op_;
  Operands operands_;
  SymbolicSizes* symbolic_;
  Buffer<Known> known_;           // By symbol.
  Buffer<int64_t, 8> broadcast_;  // The batch of an elementwise op.
  Extents batch_;
  size_t batch_origin_ = kNone;
};

OPWRIGHT_END_DETAIL
