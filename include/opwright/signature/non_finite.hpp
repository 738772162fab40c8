// Recognises what INFINITY, HUGE_VAL, HUGE_VALF, HUGE_VALL and NAN expand to. Most C libraries call
// a built-in function. Microsoft's has `(float)(1e+300 * 1e+300)`, and that times zero.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include <opwright/signature/lexer.hpp>
#include <opwright/signature/parameter_list.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class NonFiniteReader {
 public:
  /// Takes an infinity or a NaN from `lexer`. It takes nothing if something else comes next.
  static constexpr std::optional<double> take(Lexer& lexer) {
    NonFiniteReader reader(lexer);
    const Number number = reader.factor(0);
    if (number < Number::infinity) return std::nullopt;
    lexer = reader.lexer_;
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (number == Number::infinity) return kInfinity;
    return number == Number::minus_infinity ? -kInfinity : std::numeric_limits<double>::quiet_NaN();
  }

 private:
  // A compiler cannot be asked to overflow in a constant expression, so this computes with names.
  enum class Number : uint8_t {
    unknown,
    zero,
    huge,  // Finite as a double, but not as a float and not when it is squared.
    infinity,
    minus_infinity,
    nan,
    nan_of_any_sign,
  };

  static constexpr int kDeepest = 16;

  constexpr explicit NonFiniteReader(const Lexer& lexer) : lexer_(lexer) {}

  constexpr Number factor(int depth) {
    if (depth == kDeepest) return Number::unknown;
    if (lexer_.accept('-'))
      return lexer_.peek().is('-') ? Number::unknown : negated(factor(depth + 1));
    if (lexer_.accept('+')) return lexer_.peek().is('+') ? Number::unknown : factor(depth + 1);
    if (!lexer_.accept('(')) return literal_or_call();
    if (lexer_.peek().kind == Token::Kind::word &&
        !lexer_.peek().text().starts_with("__builtin_")) {
      return cast(depth);
    }
    Number number = factor(depth + 1);
    if (lexer_.accept('*')) number = product(number, factor(depth + 1));
    return lexer_.accept(')') ? number : Number::unknown;
  }

  /// Starts behind the opening parenthesis.
  constexpr Number cast(int depth) {
    const std::string_view type = lexer_.take().text();
    const bool is_real =
        type == "long" ? lexer_.take().text() == "double" : is_one_of(type, {"float", "double"});
    if (!is_real || !lexer_.accept(')')) return Number::unknown;
    const Number number = factor(depth + 1);
    return number == Number::huge && type == "float" ? Number::infinity : number;
  }

  constexpr Number literal_or_call() {
    const std::string_view text = lexer_.take().text();
    if (text == "0.0F") return Number::zero;
    if (text == "1e+300") return Number::huge;
    if (!lexer_.accept('(')) return Number::unknown;
    Number number = Number::unknown;
    if (is_one_of(text, {"__builtin_inf", "__builtin_inff", "__builtin_infl", "__builtin_huge_val",
                         "__builtin_huge_valf", "__builtin_huge_vall"})) {
      number = Number::infinity;
    } else if (text == "__builtin_nanf" &&
               is_one_of(lexer_.take().text(), {R"("")", R"("0")", R"("0x7fc00000")"})) {
      number = Number::nan;
    }
    return lexer_.accept(')') ? number : Number::unknown;
  }

  static constexpr Number product(Number a, Number b) {
    if (a == Number::huge && b == Number::huge) return Number::infinity;
    return a == Number::infinity && b == Number::zero ? Number::nan_of_any_sign : Number::unknown;
  }

  /// A schema cannot hold the sign of a NaN.
  static constexpr Number negated(Number number) {
    if (number == Number::infinity) return Number::minus_infinity;
    return number == Number::nan_of_any_sign ? number : Number::unknown;
  }

  Lexer lexer_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
