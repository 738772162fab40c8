// Checks a call's shapes against the shape text, and gives the shapes of its results.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <opwright/base/buffer.hpp>
#include <opwright/call/size_values.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Where the dimensions that `...` stands for end, in a tensor of that rank.
inline size_t leading_rank(const Param& param, size_t rank) {
  const size_t named = param.shape.dimensions.size();
  return param.shape.has_ellipsis && rank > named ? rank - named : 0;
}

class Sizes {
 public:
  /// It borrows `operands`. Their lists are ignored, but for the tensors at the position `item`.
  Sizes(const Op& op, Operands operands, Arithmetic arithmetic = Arithmetic(), size_t item = kNone)
      : operands_(operands),
        arithmetic_(arithmetic),
        errors_{op, operands, arithmetic, item},
        values_(op.symbols, arithmetic, errors_),
        broadcast_(highest_broadcast_rank(operands), [](size_t /*d*/) { return 1; }) {
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      const size_t argument = op.symbols[i].argument;
      if (argument == kNone) continue;
      const opwright_value& given = operands[argument].value;
      const bool is_list = op.arguments[argument].is_tensor_list();
      values_[i] = {is_list ? given.count : given.integer, argument, /*has_value=*/true};
    }
    bool broadcasts = false;
    for (const Operand& operand : operands) {
      broadcasts = broadcasts || operand.param->broadcasts;
      if (operand.tensor && !operand.param->broadcasts) bind(operand);
    }
    values_.derive();
    if (broadcasts) bind_broadcasts();
    if (item != kNone) bind_item(item);
    values_.check_requirements();
  }

  Sizes(const Sizes&) = delete;
  Sizes& operator=(const Sizes&) = delete;
  ~Sizes() = default;

  /// What `...` stands for.
  Extents batch() const { return batch_; }

  /// A named size, or 0 if only a tensor that is left out has it.
  int64_t named(size_t symbol) const { return values_.find({.symbol = symbol}).value_or(0); }

  /// The sizes of a result or of a mutated argument, or those that an input broadcasts to.
  Buffer<int64_t, 8> of(const Param& param) const {
    if (param.sizes_like != kNone) {
      const Extents model = operands_[param.sizes_like].tensor->sizes;
      return {model.size(), [&](size_t d) { return model[d]; }};
    }
    const size_t leading = param.shape.has_ellipsis ? batch_.size() : 0;
    return {leading + param.shape.dimensions.size(), [&](size_t d) {
              return d < leading ? batch_[d] : size_of(param, param.shape.dimensions[d - leading]);
            }};
  }

 private:
  static size_t highest_broadcast_rank(Operands operands) {
    size_t rank = 0;
    for (const Operand& operand : operands) {
      if (!operand.param->broadcasts || !operand.tensor) continue;
      rank = std::max(rank, leading_rank(*operand.param, operand.tensor->rank()));
    }
    return rank;
  }

  int64_t size_of(const Param& param, const Term& term) const {
    const int64_t size = *values_.find(term);
    if (arithmetic_.non_negative(size)) return size;
    errors_.mismatch({param.name, " would have a negative size: ",
                      errors_.op.symbols[term.symbol].name, " = ", errors_.text(size)});
  }

  void bind(const Operand& operand) {
    const Shape& shape = operand.param->shape;
    const Extents sizes = operand.tensor->sizes;
    const size_t rank = sizes.size();
    const size_t named = shape.dimensions.size();
    if (shape.has_ellipsis ? rank < named : rank != named) errors_.wrong_rank(operand);
    if (shape.has_ellipsis) bind_batch(operand, sizes.first(rank - named));
    for (size_t d = rank - named; d < rank; ++d) {
      const Term& term = shape.dimensions[d - (rank - named)];
      if (term.symbol != kNone && !values_[term.symbol].has_value) {
        values_[term.symbol] = {sizes[d], operand.param->index, /*has_value=*/true};
      } else if (!arithmetic_.equal(sizes[d], *values_.find(term))) {
        wrong_size(operand, d, term);
      }
    }
  }

  void bind_batch(const Operand& operand, Extents batch) {
    if (batch_origin_ == nullptr) {
      batch_origin_ = &operand;
      batch_ = batch;
      return;
    }
    bool same = batch.size() == batch_.size();
    for (size_t d = 0; same && d < batch.size(); ++d) same = arithmetic_.equal(batch[d], batch_[d]);
    if (!same) wrong_batch(operand, batch);
  }

  void bind_item(size_t item) {
    for (const Operand& operand : operands_) {
      if (operand.items != nullptr) bind(operand.items[item]);
    }
    values_.derive();
  }

  /// Such an input is repeated to the sizes that others have. Sizes that only such inputs have
  /// broadcast with each other.
  void bind_broadcasts() {
    const bool batch_is_open = batch_origin_ == nullptr;
    for (const Operand& operand : operands_) {
      if (!operand.tensor || !operand.param->broadcasts) continue;
      if (operand.param->shape.has_ellipsis) {
        batch_is_open ? widen_batch(operand) : fit_batch(operand);
      } else if (operand.tensor->rank() > operand.param->shape.dimensions.size()) {
        errors_.wrong_rank(operand);
      }
      broadcast_named(operand);
    }
    values_.close();
    values_.derive();
  }

  static Extents batch_of(const Operand& operand) {
    return operand.tensor->sizes.first(leading_rank(*operand.param, operand.tensor->rank()));
  }

  void fit_batch(const Operand& operand) const {
    const Extents own = batch_of(operand);
    bool fits = own.size() <= batch_.size();
    for (size_t d = 0; fits && d < own.size(); ++d) {
      const int64_t whole = batch_.last(own.size())[d];
      const std::optional<int64_t> common = arithmetic_.broadcast(whole, own[d]);
      fits = common && arithmetic_.equal(*common, whole);
    }
    if (!fits) wrong_batch(operand, own);
  }

  void widen_batch(const Operand& operand) {
    batch_origin_ = &operand;
    batch_ = broadcast_;
    const Extents own = batch_of(operand);
    int64_t* common = broadcast_.end() - own.size();
    for (size_t d = 0; d < own.size(); ++d) {
      const std::optional<int64_t> size = arithmetic_.broadcast(common[d], own[d]);
      if (!size) {
        errors_.mismatch({operand.param->name, " does not broadcast: it has ", errors_.text(own[d]),
                          " in dimension ", d, ", where an earlier tensor has ",
                          errors_.text(common[d])});
      }
      common[d] = *size;
    }
  }

  void broadcast_named(const Operand& operand) {
    const std::vector<Term>& terms = operand.param->shape.dimensions;
    const Extents sizes = operand.tensor->sizes;
    for (size_t from_end = terms.size(); from_end > 0; --from_end) {
      const Term& term = terms[terms.size() - from_end];
      const int64_t size = from_end <= sizes.size() ? sizes[sizes.size() - from_end] : 1;
      const std::optional<int64_t> whole = values_.find(term);
      const bool is_open = !whole || (term.symbol != kNone && values_[term.symbol].is_open);
      const std::optional<int64_t> common = arithmetic_.broadcast(whole.value_or(1), size);
      if (!common || (!is_open && !arithmetic_.equal(*common, *whole))) {
        wrong_size(operand, sizes.size() - from_end, term);
      }
      if (!is_open || common == whole) continue;
      values_[term.symbol] = {*common, operand.param->index, /*has_value=*/true, /*is_open=*/true};
    }
  }

  [[noreturn]] void wrong_batch(const Operand& operand, Extents batch) const {
    errors_.mismatch({operand.slot().name(), " has ... = ", errors_.text(batch),
                      operand.param->broadcasts ? ", which does not broadcast to" : ", but",
                      " ... = ", errors_.text(batch_), " (from ", batch_origin_->slot().name(),
                      ")"});
  }

  [[noreturn]] void wrong_size(const Operand& operand, size_t d, const Term& term) const {
    errors_.mismatch({errors_.size_of(operand, d),
                      operand.param->broadcasts ? ", which does not broadcast to " : ", but ",
                      term.symbol != kNone
                          ? values_.text(term.symbol)
                          : concat({operand.param->broadcasts ? "" : "needs ", term.literal})});
  }

  Operands operands_;
  Arithmetic arithmetic_;
  SizeErrors errors_;
  SizeValues values_;
  Buffer<int64_t, 8> broadcast_;  // The batch, if only inputs that broadcast have one.
  Extents batch_;
  const Operand* batch_origin_ = nullptr;
};

OPWRIGHT_END_DETAIL
