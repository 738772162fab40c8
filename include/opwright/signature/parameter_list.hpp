// Finds names and defaults in the text of a parameter list. Types come from the compiler.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include <opwright/signature/lexer.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Either part is empty if the parameter does not have it.
struct ParameterText {
  std::string_view name;
  std::string_view default_text;
};

constexpr bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  for (const std::string_view other : words) {
    if (word == other) return true;
  }
  return false;
}

constexpr bool is_qualifier(std::string_view word) {
  return is_one_of(word, {"const", "volatile", "typename", "struct", "class", "enum", "__restrict",
                          "__restrict__"});
}

constexpr bool is_type_keyword(std::string_view word) {
  return is_one_of(word, {"int", "long", "short", "char", "signed", "unsigned", "double"});
}

/// Reads up to the `=`, `,` or `)` behind a declaration, and returns its name if it has one.
constexpr std::string_view read_declaration(Lexer& lexer) {
  std::string_view name;
  bool has_type = false;
  bool after_scope = false;
  int angles = 0;
  while (!lexer.done() && !lexer.peek().closes()) {
    const Token token = lexer.peek();
    if (angles == 0 && (token.is(',') || token.is('='))) break;
    if (token.is('>') && angles == 0) break;
    lexer.take_group();
    angles += static_cast<int>(token.is('<')) - static_cast<int>(token.is('>'));
    if (angles > 0 || token.is('[')) continue;  // Template arguments, or an attribute.

    const std::string_view text = token.text();
    if (token.kind != Token::Kind::word) {
      name = {};
    } else if (text == "__attribute__") {
      lexer.take_group();
    } else if (!is_qualifier(text)) {
      name = has_type && !after_scope && !is_type_keyword(text) ? text : std::string_view();
      has_type = true;
    }
    after_scope = text == "::";
  }
  return name;
}

/// Reads a default, whose `<` may open template arguments or compare. Every later parameter has a
/// default too, so a comma ends it exactly if a declaration and `=` follow.
constexpr std::string_view read_default_text(Lexer& lexer) {
  const char* const begin = lexer.peek().begin;
  const char* end = begin;
  while (!lexer.done() && !lexer.peek().closes()) {
    if (Lexer rest = lexer; rest.accept(',')) {
      read_declaration(rest);
      if (rest.peek().is('=')) break;
    }
    end = lexer.take_group().end;
  }
  return {begin, static_cast<size_t>(end - begin)};
}

/// Reads `(...)`, stores up to `capacity` parameters, and returns how many there are.
constexpr size_t read_parameter_list(std::string_view text, ParameterText* out, size_t capacity) {
  Lexer lexer(text);
  if (!lexer.accept('(') || lexer.peek().is(')')) return 0;
  if (Lexer rest = lexer; rest.take().text() == "void" && rest.peek().is(')')) return 0;
  size_t count = 0;
  do {
    ParameterText parameter{read_declaration(lexer), {}};
    if (lexer.accept('=')) parameter.default_text = read_default_text(lexer);
    if (count < capacity) out[count] = parameter;
    ++count;
  } while (lexer.accept(','));
  return count;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
