// The grammar of shape text: an optional leading `...`, then names and integer literals.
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

/// Removes and returns the first word, which is empty at the end of the text.
constexpr std::string_view take_word(std::string_view& text) {
  while (!text.empty() && text[0] == ' ') text.remove_prefix(1);
  size_t length = 0;
  while (length < text.size() && text[length] != ' ') ++length;
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(length);
  return word;
}

constexpr ParsedShape parse_shape(std::string_view text) {
  ParsedShape shape;
  for (auto word = take_word(text); !word.empty(); word = take_word(text)) {
    if (word == "...") {
      if (shape.rank() > 0) return {.fault = ShapeFault::late_ellipsis};
      shape.has_ellipsis = true;
    } else if (!is_identifier(word) && size_literal(word) < 0) {
      return {.fault = ShapeFault::bad_word};
    } else if (shape.rank() == kMaxViewRank) {
      return {.fault = ShapeFault::too_many_dimensions};
    } else {
      shape.words[shape.count++] = word;
    }
  }
  return shape;
}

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
  static constexpr ShapeFault fault = parse_shape(text).fault;
  static constexpr size_t rank = parse_shape(text).rank();

  static_assert(fault != ShapeFault::bad_word,
                "opwright: shape text is names and integers with spaces between them, as in "
                "\"... h w 3\". For arithmetic, use a new name and compute it with .shape()");
  static_assert(fault != ShapeFault::late_ellipsis,
                "opwright: \"...\" can only stand once in shape text, at its start");
  static_assert(fault != ShapeFault::too_many_dimensions,
                "opwright: shape text has at most 8 dimensions. Fold leading ones into \"...\"");
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
