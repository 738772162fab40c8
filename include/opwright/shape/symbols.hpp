// An op's shape texts and formulas, as plain data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/base/error.hpp>
#include <opwright/shape/text.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An index that stands for none.
inline constexpr size_t kNone = SIZE_MAX;

/// The `/` of shape text, which refuses a remainder.
inline constexpr char kExactQuotient = '|';

/// A word of shape text or of a postfix formula: a literal, a symbol or an operation.
struct Term {
  int64_t literal = 0;
  size_t symbol = kNone;
  char operation = 0;  // One of + - * / %, < and > for min and max, or kExactQuotient.
};

using Postfix = std::span<const Term>;

/// The shape of one tensor.
struct Shape {
  bool has_ellipsis = false;  // It starts with `...`.
  std::vector<Term> dimensions;
};

/// A named size, or arithmetic in shape text, which is named by its text.
struct Symbol {
  std::string name;
  size_t argument = kNone;  // The integer argument of this name, or the list whose length it is.
  std::vector<Term> formula{};

  /// Such a formula can be solved for one of its names.
  bool is_arithmetic() const { return !is_identifier(name); }
};

/// What `Dims::require` asks of the sizes.
struct Requirement {
  std::string message;
  std::vector<Term> formula;
  bool must_be_zero;  // Or else, not negative.
};

/// How often a formula reads a symbol for which `is_known(index)` is false.
template <class IsKnown>
size_t count_unknowns(Postfix formula, const IsKnown& is_known) {
  size_t count = 0;
  for (const Term& term : formula) count += term.symbol != kNone && !is_known(term.symbol) ? 1 : 0;
  return count;
}

/// The two operands of a formula's last operation.
inline std::pair<Postfix, Postfix> operands_of(Postfix formula) {
  const size_t end = formula.size() - 1;
  size_t middle = end;
  for (int open = 1; open > 0;) open += formula[--middle].operation != 0 ? 1 : -1;
  return {formula.first(middle), formula.subspan(middle, end - middle)};
}

class Symbols {
 public:
  size_t size() const { return symbols_.size(); }
  Symbol& operator[](size_t index) { return symbols_[index]; }
  const Symbol& operator[](size_t index) const { return symbols_[index]; }

  const std::vector<Requirement>& requirements() const { return requirements_; }

  /// Whether any size is computed, or any condition checked.
  bool has_rules() const { return has_rules_; }

  size_t find(std::string_view name) const {
    for (size_t i = 0; i < symbols_.size(); ++i) {
      if (symbols_[i].name == name) return i;
    }
    return kNone;
  }

  /// Whether a formula sets or reads the symbol.
  bool is_in_a_formula(size_t index) const {
    for (const Symbol& symbol : symbols_) {
      for (const Term& term : symbol.formula) {
        if (term.symbol == index) return true;
      }
    }
    return !symbols_[index].formula.empty();
  }

  /// Reads shape text, adding the names in it.
  Shape read_shape(std::string_view text) {
    const ParsedShape parsed = parse_shape(text);
    if (parsed.fault != ShapeFault::none) fail({"\"", text, "\" is not valid shape text"});
    Shape shape{parsed.has_ellipsis, {}};
    for (size_t i = 0; i < parsed.count; ++i)
      shape.dimensions.push_back(read_size(parsed.words[i]));
    return shape;
  }

  /// Defines `name` by a postfix formula.
  void read_formula(std::string_view name, std::string_view text) {
    const size_t target = find(name);
    if (target == kNone) fail({"the shape function sets ", name, ", which is in no shape text"});
    if (!symbols_[target].formula.empty()) fail({"two shape functions set ", name});
    std::vector<Term> formula = read_postfix(text, name);
    symbols_[target].formula = std::move(formula);
  }

  /// `text` is a postfix formula, and then how it compares to zero.
  void read_requirement(std::string_view message, std::string_view text) {
    const bool must_be_zero = text.ends_with(" ==");
    if (!must_be_zero && !text.ends_with(" >=")) fail({"it needs a newer release of opwright"});
    text.remove_suffix(3);
    requirements_.push_back(
        {std::string(message), read_postfix(text, "a condition"), must_be_zero});
  }

  /// As in `[..., m, 3]`.
  std::string text(const Shape& shape) const {
    std::string items = shape.has_ellipsis ? "..." : "";
    for (const Term& term : shape.dimensions) {
      append_item(items, {term.symbol != kNone ? Piece(symbols_[term.symbol].name) : term.literal});
    }
    return concat({"[", items, "]"});
  }

 private:
  static constexpr std::string_view kOperations = "+-*/%<>";

  Term read_size(std::string_view text) {
    std::string name(text);
    std::erase(name, ' ');
    std::vector<Term> formula;
    SizeReader(text, [&](std::string_view word) {
      formula.push_back(word == "/" ? Term{.operation = kExactQuotient} : term(word));
    }).read();
    if (formula.size() == 1) return formula[0];
    has_rules_ = true;
    if (find(name) == kNone) symbols_.push_back({name, kNone, std::move(formula)});
    return {.symbol = find(name)};
  }

  std::vector<Term> read_postfix(std::string_view text, std::string_view what) {
    std::vector<Term> formula;
    int64_t depth = 0;
    for (auto word = take_word(text); !word.empty() && depth >= 0; word = take_word(text)) {
      const bool operates = formula.emplace_back(term(word)).operation != 0;
      depth = !operates ? depth + 1 : depth >= 2 ? depth - 1 : -1;
    }
    if (depth != 1) fail({"the shape function gives no valid formula for ", what});
    has_rules_ = true;
    return formula;
  }

  Term term(std::string_view word) {
    if (word.size() == 1 && kOperations.find(word[0]) != std::string_view::npos) {
      return {.operation = word[0]};
    }
    const bool negative = word[0] == '-';
    if (const int64_t size = size_literal(word.substr(negative ? 1 : 0)); size >= 0) {
      return {.literal = negative ? -size : size};
    }
    if (!is_identifier(word)) fail({"the shape function reads \"", word, "\", which is no name"});
    if (find(word) == kNone) symbols_.push_back({std::string(word)});
    return {.symbol = find(word)};
  }

  std::vector<Symbol> symbols_;
  std::vector<Requirement> requirements_;
  bool has_rules_ = false;
};

OPWRIGHT_END_DETAIL
