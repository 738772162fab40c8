// An op's shape texts and formulas, as plain data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/base/error.hpp>
#include <opwright/shape/text.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An index that stands for none.
inline constexpr size_t kNone = SIZE_MAX;

/// A word of shape text or of a postfix formula: a literal, a symbol or an operation.
struct Term {
  int64_t literal = 0;
  size_t symbol = kNone;
  char operation = 0;  // One of + - * / %, or < and > for min and max.
};

/// The shape of one tensor.
struct Shape {
  bool has_ellipsis = false;  // It starts with `...`.
  std::vector<Term> dimensions;
};

/// A named size.
struct Symbol {
  std::string name;
  size_t argument = kNone;  // The integer argument of this name.
  std::vector<Term> formula{};
};

class Symbols {
 public:
  size_t size() const { return symbols_.size(); }
  Symbol& operator[](size_t index) { return symbols_[index]; }
  const Symbol& operator[](size_t index) const { return symbols_[index]; }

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
    for (size_t i = 0; i < parsed.count; ++i) shape.dimensions.push_back(operand(parsed.words[i]));
    return shape;
  }

  /// Defines `name` by a postfix formula.
  void read_formula(std::string_view name, std::string_view text) {
    const size_t target = find(name);
    if (target == kNone) fail({"the shape function sets ", name, ", which is in no shape text"});
    if (!symbols_[target].formula.empty()) fail({"two shape functions set ", name});
    std::vector<Term> formula;
    int64_t depth = 0;
    for (auto word = take_word(text); !word.empty() && depth >= 0; word = take_word(text)) {
      const bool operates = word.size() == 1 && kOperations.find(word[0]) != std::string_view::npos;
      formula.push_back(operates ? Term{.operation = word[0]} : operand(word));
      depth = !operates ? depth + 1 : depth >= 2 ? depth - 1 : -1;
    }
    if (depth != 1) fail({"the shape function gives no valid formula for ", name});
    symbols_[target].formula = std::move(formula);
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

  Term operand(std::string_view word) {
    const bool negative = word[0] == '-';
    if (const int64_t size = size_literal(word.substr(negative ? 1 : 0)); size >= 0) {
      return {.literal = negative ? -size : size};
    }
    if (find(word) == kNone) symbols_.push_back({std::string(word)});
    return {.symbol = find(word)};
  }

  std::vector<Symbol> symbols_;
};

OPWRIGHT_END_DETAIL
