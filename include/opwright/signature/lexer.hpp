// Splits the text of a C++ parameter list into tokens, at compile time or at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

constexpr bool is_identifier(std::string_view text) {
  if (text.empty() || !is_letter(text[0])) return false;
  for (const char c : text) {
    if (!is_letter(c) && !is_digit(c)) return false;
  }
  return true;
}

struct Token {
  enum class Kind : uint8_t { end, word, number, quoted, symbol };
  Kind kind = Kind::end;
  const char* begin = nullptr;
  const char* end = nullptr;

  constexpr std::string_view text() const { return {begin, static_cast<size_t>(end - begin)}; }
  constexpr bool is(char c) const {
    return kind == Kind::symbol && end - begin == 1 && *begin == c;
  }
  constexpr bool opens() const { return is('(') || is('[') || is('{'); }
  constexpr bool closes() const { return is(')') || is(']') || is('}'); }
};

/// Copy it to look ahead. The text has been through the preprocessor, so it has no comments.
class Lexer {
 public:
  constexpr explicit Lexer(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {
    take();
  }

  constexpr const Token& peek() const { return token_; }
  constexpr bool done() const { return token_.kind == Token::Kind::end; }

  constexpr Token take() {
    const Token taken = token_;
    while (at_ != end_ && *at_ == ' ') ++at_;
    token_.begin = at_;
    token_.kind = scan();
    token_.end = at_;
    return taken;
  }

  /// Takes the next token if it is `c`.
  constexpr bool accept(char c) {
    if (!token_.is(c)) return false;
    take();
    return true;
  }

  /// Takes a token, and with an opening bracket all up to its partner. Returns the last one taken.
  constexpr Token take_group() {
    Token last = take();
    for (int depth = last.opens() ? 1 : 0; depth > 0 && !done();) {
      last = take();
      depth += static_cast<int>(last.opens()) - static_cast<int>(last.closes());
    }
    return last;
  }

 private:
  static constexpr bool in_word(char c) {
    return is_letter(c) || is_digit(c) || c == '$' || static_cast<unsigned char>(c) >= 0x80;
  }

  constexpr char ahead(ptrdiff_t offset) const { return end_ - at_ > offset ? at_[offset] : '\0'; }

  constexpr Token::Kind scan() {
    if (at_ == end_) return Token::Kind::end;
    const char first = *at_;
    if (is_digit(first) || (first == '.' && is_digit(ahead(1)))) return scan_number();
    if (first == '"' || first == '\'') return scan_quoted();
    if (in_word(first)) {
      while (in_word(ahead(0))) ++at_;
      return at_[-1] == 'R' && ahead(0) == '"' ? scan_raw_string() : Token::Kind::word;
    }
    const char second = ahead(1);
    const bool comparison =
        second == '=' && (first == '=' || first == '!' || first == '<' || first == '>');
    const bool doubled = second == first && (first == ':' || first == '<');
    at_ += comparison || doubled || (first == '-' && second == '>') ? 2 : 1;
    return Token::Kind::symbol;
  }

  constexpr Token::Kind scan_number() {
    for (++at_; at_ != end_; ++at_) {
      const char previous = lower(at_[-1]);
      const bool sign = (*at_ == '+' || *at_ == '-') && (previous == 'e' || previous == 'p');
      if (!sign && !in_word(*at_) && *at_ != '.' && *at_ != '\'') break;
    }
    return Token::Kind::number;
  }

  constexpr Token::Kind scan_quoted() {
    const char quote = *at_++;
    while (at_ != end_ && *at_ != quote) at_ += *at_ == '\\' && end_ - at_ > 1 ? 2 : 1;
    if (at_ != end_) ++at_;
    return Token::Kind::quoted;
  }

  constexpr Token::Kind scan_raw_string() {
    const char* const delimiter = ++at_;
    while (at_ != end_ && *at_ != '(') ++at_;
    const ptrdiff_t length = at_ - delimiter;
    for (; at_ != end_; ++at_) {
      bool closed = *at_ == ')' && ahead(length + 1) == '"';
      for (ptrdiff_t i = 0; closed && i < length; ++i) closed = at_[i + 1] == delimiter[i];
      if (closed) {
        at_ += length + 2;
        break;
      }
    }
    return Token::Kind::quoted;
  }

  const char* at_;
  const char* end_;
  Token token_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
