// Decides whether a default can be read as the compiler reads it, given the parameter's type.
//
// The same reader runs at compile time, to refuse a default, and in the host, to get its value.
// Besides C++ it takes the two forms that `arg("x") = value` writes: `[a, b]` and `<number>`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <opwright/signature/literal.hpp>
#include <opwright/signature/non_finite.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Receives what a DefaultReader finds. This one drops it.
struct IgnoreValue {
  constexpr void none() {}
  constexpr void boolean(bool /*value*/) {}
  constexpr void integer(int64_t /*value*/) {}
  constexpr void real(double /*value*/) {}
  /// Returns whether the literal is in the range of the type.
  constexpr bool real(const RealLiteral& /*literal*/, bool /*negative*/, opwright_dtype /*to*/) {
    return true;
  }
  constexpr void constant(std::string_view /*name*/) {}
  constexpr void begin_string() {}
  constexpr void character(char /*c*/) {}
  constexpr void begin_list() {}
  constexpr IgnoreValue item() { return {}; }
};

template <class Sink>
class DefaultReader {
 public:
  /// Returns false, leaving `sink` half filled, unless all of `text` is a known value of `type`.
  static constexpr bool read(std::string_view text, TypeCode type, Sink sink) {
    DefaultReader reader(text);
    return reader.value(type, sink, /*outermost=*/true) && reader.lexer_.done();
  }

 private:
  static constexpr int kDeepestParentheses = 8;

  constexpr explicit DefaultReader(std::string_view text) : lexer_(text) {}

  constexpr bool value(TypeCode type, Sink sink, bool outermost) {
    // A user's type gives its own meaning to every C++ expression.
    if (type.is_converted()) return false;
    if (type.is_optional() && nullopt()) {
      sink.none();
      return true;
    }
    if (lexer_.accept('[')) return type.required().is_list() && list(type.required(), sink, ']');
    // Nested braces may call a constructor instead of listing items.
    if (lexer_.accept('{')) return outermost && braces(type, sink);
    type = type.required();
    if (type.wrappers != 0 || type.is_converted()) return false;
    switch (type.kind) {
      case OPWRIGHT_KIND_STRING: return string(sink);
      case OPWRIGHT_KIND_DEVICE: return string(sink) || constant(type.kind, sink);
      case OPWRIGHT_KIND_DTYPE:
      case OPWRIGHT_KIND_LAYOUT:
      case OPWRIGHT_KIND_MEMORY_FORMAT: return constant(type.kind, sink);
      default: return non_finite(type, sink) || number(type, sink, /*negative=*/false, /*depth=*/0);
    }
  }

  constexpr bool nullopt() {
    Lexer rest = lexer_;
    if (!is_one_of(rest.take().text(), {"std", "c10", "at", "torch"})) return false;
    if (rest.take().text() != "::" || rest.take().text() != "nullopt") return false;
    lexer_ = rest;
    return true;
  }

  constexpr bool braces(TypeCode type, Sink sink) {
    if (type.is_optional()) {
      sink.none();
      return lexer_.accept('}');
    }
    if (type.is_list()) return list(type, sink, '}');
    if (type.kind == OPWRIGHT_KIND_STRING) {
      sink.begin_string();
      return lexer_.accept('}');
    }
    return type.kind != OPWRIGHT_KIND_SCALAR && integer(0, type, sink) && lexer_.accept('}');
  }

  constexpr bool list(TypeCode type, Sink sink, char close) {
    sink.begin_list();
    int count = 0;
    for (; !lexer_.accept(close); ++count) {
      if (!value(type.unwrapped(), sink.item(), /*outermost=*/false)) return false;
      if (!lexer_.accept(',') && !lexer_.peek().is(close)) return false;
    }
    return type.fixed_length < 0 || type.fixed_length == count;
  }

  constexpr bool string(Sink sink) {
    if (lexer_.peek().kind != Token::Kind::quoted) return false;
    sink.begin_string();
    while (lexer_.peek().kind == Token::Kind::quoted) {
      if (!read_string(lexer_.take().text(), [&](char c) { sink.character(c); })) return false;
    }
    return true;
  }

  constexpr bool constant(opwright_kind kind, Sink sink) {
    if (lexer_.accept('<')) {
      const auto code = read_integer(lexer_.take().text(), /*negative=*/false);
      if (code) sink.integer(*code);
      return code && kind != OPWRIGHT_KIND_DEVICE && lexer_.accept('>');
    }
    const std::string_view space = lexer_.take().text();
    if (lexer_.take().text() != "::") return false;
    std::string_view scope;
    std::string_view name = lexer_.take().text();
    if (lexer_.peek().text() == "::") {
      lexer_.take();
      scope = name;
      name = lexer_.take().text();
    }
    const Constant* found = find_constant(kind, space, scope, name);
    if (found != nullptr) sink.constant(found->schema_name);
    return found != nullptr;
  }

  static constexpr bool takes_reals(TypeCode type) {
    return type.kind == OPWRIGHT_KIND_REAL || type.kind == OPWRIGHT_KIND_SCALAR;
  }

  constexpr bool non_finite(TypeCode type, Sink sink) {
    const auto value = takes_reals(type) ? NonFiniteReader::take(lexer_) : std::nullopt;
    if (value) sink.real(*value);
    return value.has_value();
  }

  constexpr bool number(TypeCode type, Sink sink, bool negative, int depth) {
    if (!negative) negative = lexer_.accept('-');
    // `+true` is an integer.
    const bool has_sign = negative || lexer_.accept('+');
    if (has_sign && starts_with_boolean()) return false;
    if (lexer_.accept('(')) {
      return depth < kDeepestParentheses && number(type, sink, negative, depth + 1) &&
             lexer_.accept(')');
    }
    const Token token = lexer_.take();
    const std::string_view text = token.text();
    if (text == "true" || text == "false") {
      sink.boolean(text == "true");
      return type.kind == OPWRIGHT_KIND_BOOLEAN || type.kind == OPWRIGHT_KIND_SCALAR;
    }
    if (token.kind != Token::Kind::number) return false;
    if (const auto whole = read_integer(text, negative)) return integer(*whole, type, sink);
    const auto real = read_real(text);
    return real && takes_reals(type) && sink.real(*real, negative, type.width);
  }

  constexpr bool starts_with_boolean() const {
    Lexer rest = lexer_;
    while (rest.peek().is('(')) rest.take();
    return is_one_of(rest.peek().text(), {"true", "false"});
  }

  static constexpr bool integer(int64_t value, TypeCode type, Sink sink) {
    constexpr int64_t kExactInDouble = uint64_t{1} << 53U;
    switch (type.kind) {
      case OPWRIGHT_KIND_BOOLEAN: sink.boolean(value != 0); return value == 0 || value == 1;
      case OPWRIGHT_KIND_SCALAR: sink.integer(value); return true;
      case OPWRIGHT_KIND_INTEGER:
        sink.integer(value);
        return value >= smallest(type.width) && value <= largest(type.width);
      case OPWRIGHT_KIND_REAL:
        sink.real(static_cast<double>(value));
        return value >= -kExactInDouble && value <= kExactInDouble;
      default: return false;
    }
  }

  Lexer lexer_;
};

constexpr bool is_readable_default(std::string_view text, TypeCode type) {
  return DefaultReader<IgnoreValue>::read(text, type, {});
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
