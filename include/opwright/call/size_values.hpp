// The values of an op's named sizes in one call, and all that follows from those that are given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <opwright/base/buffer.hpp>
#include <opwright/call/size_errors.hpp>

OPWRIGHT_BEGIN_DETAIL

class SizeValues {
 public:
  struct Known {
    int64_t value = 0;
    size_t origin = kNone;  // The argument that gave it, unless it was computed.
    bool has_value = false;
    bool is_open = false;     // Only inputs that broadcast have given it, so a 1 may yet grow.
    bool is_checked = false;  // Against its formula.
  };

  SizeValues(const Symbols& symbols, Arithmetic arithmetic, const SizeErrors& errors)
      : symbols_(symbols), arithmetic_(arithmetic), errors_(errors), known_(symbols.size()) {}

  Known& operator[](size_t symbol) { return known_[symbol]; }
  const Known& operator[](size_t symbol) const { return known_[symbol]; }

  /// Arithmetic in shape text is computed only here, so that of a tensor which is left out cannot
  /// refuse a call.
  std::optional<int64_t> find(const Term& term) const {
    if (term.symbol == kNone) return arithmetic_.constant(term.literal);
    if (known_[term.symbol].has_value) return known_[term.symbol].value;
    const Symbol& symbol = symbols_[term.symbol];
    if (!symbol.is_arithmetic() || unknowns(symbol.formula) != 0) return std::nullopt;
    return evaluate(symbol.formula, symbol.name);
  }

  /// Runs the shape function, and solves the arithmetic that tensors have given a value.
  void derive() {
    for (bool learnt = symbols_.has_rules(); learnt;) {
      learnt = false;
      for (size_t i = 0; i < symbols_.size(); ++i) {
        if (known_[i].is_checked || symbols_[i].formula.empty()) continue;
        known_[i].is_checked = symbols_[i].is_arithmetic() ? solve(i) : compute(i);
        learnt = learnt || known_[i].is_checked;
      }
    }
  }

  /// A condition on the size of an optional tensor is passed over in a call without that tensor.
  void check_requirements() const {
    for (const auto& [message, formula, must_be_zero] : symbols_.requirements()) {
      if (unknowns(formula) != 0) continue;
      const int64_t value = evaluate(formula, message);
      if (must_be_zero ? arithmetic_.equal(value, 0) : arithmetic_.non_negative(value)) continue;
      errors_.mismatch({message, values_in(formula)});
    }
  }

  void close() {
    for (Known& known : known_) known.is_open = false;
  }

  /// As in "n = 3 (from x)".
  std::string text(size_t symbol) const {
    const Known& known = known_[symbol];
    const std::string source = known.origin != kNone
                                   ? concat({" (from ", errors_.name_of(known.origin), ")"})
                                   : values_in(symbols_[symbol].formula);
    return concat({symbols_[symbol].name, " = ", errors_.text(*find({.symbol = symbol})), source});
  }

 private:
  size_t unknowns(Postfix formula) const {
    return count_unknowns(formula, [&](size_t symbol) { return known_[symbol].has_value; });
  }

  int64_t evaluate(Postfix formula, std::string_view name) const {
    const Term& last = formula.back();
    if (last.operation == 0) return *find(last);
    const auto [first, second] = operands_of(formula);
    const int64_t left = evaluate(first, name);
    const int64_t right = evaluate(second, name);
    if (last.operation != kExactQuotient) return arithmetic_.calculate(last.operation, left, right);
    if (const auto quotient = arithmetic_.exact_quotient(left, right)) return *quotient;
    errors_.mismatch({name, " must be whole, but ", errors_.text(left), " does not divide by ",
                      errors_.text(right)});
  }

  /// For a size that the shape function sets. Returns whether it could be computed.
  bool compute(size_t index) {
    const Symbol& symbol = symbols_[index];
    if (unknowns(symbol.formula) != 0) return false;
    const int64_t value = evaluate(symbol.formula, symbol.name);
    Known& known = known_[index];
    if (known.has_value && !arithmetic_.equal(known.value, value)) {
      errors_.mismatch({text(index), ", but the shape function gives ", errors_.text(value)});
    }
    known.value = value;
    known.has_value = true;
    return true;
  }

  /// Checks arithmetic that a tensor has, or finds its one unknown. Returns whether it could.
  bool solve(size_t index) {
    Postfix formula = symbols_[index].formula;
    if (!known_[index].has_value || unknowns(formula) > 1) return false;
    std::optional<int64_t> value = known_[index].value;
    if (unknowns(formula) == 0) {
      const int64_t expected = evaluate(formula, symbols_[index].name);
      if (arithmetic_.equal(*value, expected)) return true;
      errors_.mismatch(
          {text(index), ", but it must be ", errors_.text(expected), values_in(formula)});
    }
    // Each step undoes the last operation.
    while (formula.size() > 1 && value) {
      const auto [left, right] = operands_of(formula);
      const bool is_left = unknowns(left) != 0;
      const int64_t other = evaluate(is_left ? right : left, symbols_[index].name);
      value = undo(formula.back().operation, *value, other, is_left);
      formula = is_left ? left : right;
    }
    if (!value || !arithmetic_.non_negative(*value)) {
      errors_.mismatch(
          {text(index), ", which no whole size gives", values_in(symbols_[index].formula)});
    }
    known_[formula[0].symbol] = {*value, known_[index].origin, /*has_value=*/true};
    return true;
  }

  /// The operand that gives `result` with the `other` one.
  std::optional<int64_t> undo(char operation, int64_t result, int64_t other, bool is_left) const {
    switch (operation) {
      case '+': return arithmetic_.calculate('-', result, other);
      case '-':
        return is_left ? arithmetic_.calculate('+', result, other)
                       : arithmetic_.calculate('-', other, result);
      case '*': return result == 0 ? 0 : arithmetic_.exact_quotient(result, other);
      default:
        if (is_left)
          return other == 0 ? std::nullopt
                            : std::optional(arithmetic_.calculate('*', result, other));
        if (other == 0) return result == 0 ? std::optional<int64_t>(1) : std::nullopt;
        return arithmetic_.exact_quotient(other, result);
    }
  }

  /// As in " (h = 9, g = 4)", or nothing.
  std::string values_in(Postfix formula) const {
    std::string values;
    for (size_t i = 0; i < symbols_.size(); ++i) {
      if (!known_[i].has_value || count_unknowns(formula, [&](size_t s) { return s != i; }) == 0) {
        continue;
      }
      append_item(values, {symbols_[i].name, " = ", errors_.text(known_[i].value)});
    }
    return values.empty() ? values : concat({" (", values, ")"});
  }

  const Symbols& symbols_;
  Arithmetic arithmetic_;
  const SizeErrors& errors_;
  Buffer<Known> known_;
};

OPWRIGHT_END_DETAIL
