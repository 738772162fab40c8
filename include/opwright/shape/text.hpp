// The grammar of shape text: an optional leading `...`, then sizes. A size is a name, an integer,
// or arithmetic on those.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <opwright/signature/lexer.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline constexpr size_t kMaxShapeText = 96;
inline constexpr size_t kMaxViewRank = 8;

inline namespace OPWRIGHT_DETAIL_RELEASE {

enum class ShapeFault : uint8_t { none, bad_word, late_ellipsis, too_many_dimensions };

struct ParsedShape {
  ShapeFault fault = ShapeFault::none;
  bool has_ellipsis = false;  // It starts with `...`.
  size_t count = 0;           // The words behind that.
  std::array<std::string_view, kMaxViewRank> words{};

  /// The rank of a view, where `...` is one dimension.
  constexpr size_t rank() const { return count + (has_ellipsis ? 1 : 0); }
};

/// The value of a decimal literal without leading zeros, or -1.
constexpr int64_t size_literal(std::string_view word) {
  if (word.empty() || (word[0] == '0' && word.size() > 1)) return -1;
  int64_t value = 0;
  for (const char c : word) {
    if (!is_digit(c) || value > (INT64_MAX - (c - '0')) / 10) return -1;
    value = value * 10 + (c - '0');
  }
  return value;
}

/// The number that stands for a dimension of the view, or -1.
constexpr int64_t fixed_size(const ParsedShape& shape, size_t dimension) {
  const size_t first = shape.has_ellipsis ? 1 : 0;
  return dimension < first ? -1 : size_literal(shape.words[dimension - first]);
}

constexpr bool has_fixed_sizes(const ParsedShape& shape) {
  for (size_t dimension = 0; dimension < shape.rank(); ++dimension) {
    if (fixed_size(shape, dimension) >= 0) return true;
  }
  return false;
}

/// Removes and returns the first word, which is empty at the end of the text.
constexpr std::string_view take_word(std::string_view& text) {
  while (!text.empty() && text[0] == ' ') text.remove_prefix(1);
  size_t length = 0;
  while (length < text.size() && text[length] != ' ') ++length;
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(length);
  return word;
}

/// Reads one size from the start of a text, and passes its words to `emit` in postfix order.
template <class Emit>
class SizeReader {
 public:
  constexpr SizeReader(std::string_view& text, Emit emit) : text_(text), emit_(emit) {}

  /// Returns false if there is none.
  constexpr bool read() { return chain("+-", 0) && (text_.empty() || text_[0] == ' '); }

 private:
  static constexpr int kDeepestParentheses = 8;

  /// A sum of products, or a product of factors.
  constexpr bool chain(std::string_view operators, int depth) {
    const auto operand = [&] { return operators == "+-" ? chain("*/", depth) : factor(depth); };
    if (!operand()) return false;
    for (auto sign = take_operator(operators); !sign.empty(); sign = take_operator(operators)) {
      if (!operand()) return false;
      emit_(sign);
    }
    return true;
  }

  constexpr bool factor(int depth) {
    if (take('(')) return depth < kDeepestParentheses && chain("+-", depth + 1) && take(')');
    size_t length = 0;
    while (length < text_.size() && (is_letter(text_[length]) || is_digit(text_[length]))) ++length;
    const std::string_view word = text_.substr(0, length);
    if (!is_identifier(word) && size_literal(word) < 0) return false;
    text_.remove_prefix(length);
    emit_(word);
    return true;
  }

  /// It has a space on both sides or on neither, since "n -1" could be meant as two sizes.
  constexpr std::string_view take_operator(std::string_view operators) {
    const size_t at = text_.size() > 2 && text_[0] == ' ' && text_[2] == ' ' ? 1 : 0;
    if (text_.empty() || (text_[at] != operators[0] && text_[at] != operators[1])) return {};
    const std::string_view sign = text_.substr(at, 1);
    text_.remove_prefix(2 * at + 1);
    return sign;
  }

  constexpr bool take(char c) {
    const bool is_next = text_.starts_with(c);
    if (is_next) text_.remove_prefix(1);
    return is_next;
  }

  std::string_view& text_;
  Emit emit_;
};

constexpr ParsedShape parse_shape(std::string_view text) {
  ParsedShape shape;
  for (;;) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    if (text.empty()) return shape;
    const std::string_view start = text;
    if (take_word(text) == "...") {
      if (shape.rank() > 0) return {.fault = ShapeFault::late_ellipsis};
      shape.has_ellipsis = true;
      continue;
    }
    text = start;
    if (!SizeReader(text, [](std::string_view) {}).read()) return {.fault = ShapeFault::bad_word};
    if (shape.rank() == kMaxViewRank) return {.fault = ShapeFault::too_many_dimensions};
    shape.words[shape.count++] = start.substr(0, start.size() - text.size());
  }
}

}  // namespace OPWRIGHT_DETAIL_RELEASE

/// A string literal as a template argument. It is packed into integers because nvcc cannot pass a
/// template argument that holds an array to a GPU kernel.
struct OPWRIGHT_VISIBLE ShapeText {
  uint64_t w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11;

  // NOLINTBEGIN(google-explicit-constructor, modernize-avoid-c-arrays)
  template <size_t N>
  constexpr ShapeText(const char (&s)[N])
      : ShapeText(pack(s, 0), pack(s, 1), pack(s, 2), pack(s, 3), pack(s, 4), pack(s, 5),
                  pack(s, 6), pack(s, 7), pack(s, 8), pack(s, 9), pack(s, 10), pack(s, 11)) {
    static_assert(N - 1 <= kMaxShapeText, "opwright: shape text has at most 96 characters");
  }

  // nvcc's generated code spells a ShapeText member by member.
  constexpr ShapeText(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                      uint64_t g, uint64_t h, uint64_t i, uint64_t j, uint64_t k, uint64_t l)
      : w0(a), w1(b), w2(c), w3(d), w4(e), w5(f), w6(g), w7(h), w8(i), w9(j), w10(k), w11(l) {}

  template <size_t N>
  static constexpr uint64_t pack(const char (&text)[N], size_t word) {
    uint64_t packed = 0;
    for (size_t i = 0; i < 8 && word * 8 + i < N; ++i) {
      packed |= uint64_t{static_cast<unsigned char>(text[word * 8 + i])} << (8 * i);
    }
    return packed;
  }
  // NOLINTEND(google-explicit-constructor, modernize-avoid-c-arrays)

  /// The text, with a terminating zero.
  constexpr std::array<char, kMaxShapeText + 1> unpack() const {
    std::array<char, kMaxShapeText + 1> text{};
    size_t at = 0;
    for (uint64_t word : {w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11}) {
      for (; word != 0; word >>= 8U) text[at++] = static_cast<char>(word & 0xFFU);
    }
    return text;
  }
};

/// Shape text that the compiler has checked.
template <ShapeText Text>
struct CheckedShape {
  static constexpr std::array<char, kMaxShapeText + 1> characters = Text.unpack();
  static constexpr std::string_view text{characters.data()};
  static constexpr ParsedShape parsed = parse_shape(text);
  static constexpr ShapeFault fault = parsed.fault;
  static constexpr size_t rank = parsed.rank();
  static constexpr bool kHasFixedSizes = has_fixed_sizes(parsed);
  template <size_t Dimension>
  static constexpr int64_t kFixedSize = fixed_size(parsed, Dimension);

  static_assert(
      fault != ShapeFault::bad_word,
      "opwright: shape text is names and integers with spaces between them, as in "
      "\"... h w 3\", or arithmetic on those, as in \"n+1 2*d\". For more, use a new name "
      "and compute it with .shape()");
  static_assert(fault != ShapeFault::late_ellipsis,
                "opwright: \"...\" can only stand once in shape text, at its start");
  static_assert(fault != ShapeFault::too_many_dimensions,
                "opwright: shape text has at most 8 dimensions. Fold leading ones into \"...\"");
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
