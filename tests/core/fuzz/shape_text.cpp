// An op with any shape text and formula is refused, or gives the sizes that its text says.
// The lines are the shape of x, the shape of out, a formula for `f`, then the argument k and the
// sizes of x.
#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <opwright/call/sizes.hpp>
#include <opwright/call/values.hpp>
#include <opwright/catalog/read_op.hpp>

#include "target.hpp"

namespace {

using namespace opwright::detail;
using Numbers = std::vector<int64_t>;
using Words = std::vector<std::string>;
using Names = std::map<std::string, int64_t>;
__extension__ using Wide = __int128;

struct Case {
  std::string x;
  std::string out;
  std::string formula;
  int64_t k = 0;
  Numbers sizes;
};

Case read_case(std::string_view input) {
  std::istringstream lines{std::string(input)};
  Case read;
  for (std::string* line : {&read.x, &read.out, &read.formula}) std::getline(lines, *line);
  lines >> read.k;
  for (int64_t size = 0; lines >> size && size >= 0;) read.sizes.push_back(size);
  return read;
}

Words split(const std::string& text) {
  std::istringstream stream(text);
  Words words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

int precedence(char sign) { return sign == '(' ? 0 : sign == '+' || sign == '-' ? 1 : 2; }

/// Each size of a valid shape text in postfix, by the shunting-yard algorithm. `|` divides exactly.
Words postfix_sizes(std::string text) {
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    if (text[at - 1] != ' ' || std::string_view("+-*/").find(text[at]) == std::string::npos)
      continue;
    text.replace(at - 1, 3, 1, text[at]);
    --at;
  }
  Words sizes;
  for (const std::string& word : split(text)) {
    std::string& postfix = sizes.emplace_back();
    std::string waiting;
    for (const char c : "(" + word + ")") {
      if (is_letter(c) || is_digit(c) || c == '.') {
        postfix += c;
        continue;
      }
      const int binding = c == ')' ? 1 : precedence(c);
      for (; c != '(' && precedence(waiting.back()) >= binding; waiting.pop_back()) {
        postfix += {' ', waiting.back() == '/' ? '|' : waiting.back()};
      }
      c == ')' ? waiting.pop_back() : waiting.push_back(c);
      if (c != '(' && c != ')') postfix += ' ';
    }
  }
  return sizes;
}

std::optional<int64_t> evaluate(const std::string& formula, const Names& names) {
  std::vector<Wide> stack;
  for (const std::string& word : split(formula)) {
    if (word.size() > 1 || is_letter(word[0]) || is_digit(word[0])) {
      stack.push_back(is_identifier(word) ? names.at(word) : std::stoll(word));
      continue;
    }
    const Wide b = stack.back();
    stack.pop_back();
    Wide& a = stack.back();
    if (b == 0 && (word == "/" || word == "%" || word == "|")) return std::nullopt;
    const Wide remainder = b == 0 ? 0 : (a % b + b) % b;
    if (word == "|" && remainder != 0) return std::nullopt;
    switch (word[0]) {
      case '+': a += b; break;
      case '-': a -= b; break;
      case '*': a *= b; break;
      case '|':
      case '/': a = (a - remainder) / b; break;
      case '%': a = remainder; break;
      case '<': a = std::min(a, b); break;
      default: a = std::max(a, b);
    }
    if (a < INT64_MIN || a > INT64_MAX) return std::nullopt;
  }
  return static_cast<int64_t>(stack.back());
}

/// The sizes of `out` for a definition that is valid, worked out without the library. `solved` has
/// the names that only arithmetic in the shape of x gives.
std::optional<Numbers> reference(const Case& given, const Names& solved) {
  Words words = postfix_sizes(given.x);
  const bool batched = std::erase(words, "...") > 0;
  const auto leading = std::ssize(given.sizes) - std::ssize(words);
  if (leading < 0 || (leading > 0 && !batched)) return std::nullopt;
  Names names{{"k", given.k}};
  for (size_t d = 0; d < words.size(); ++d) {
    if (is_identifier(words[d])) names.emplace(words[d], given.sizes[leading + d]);
  }
  names.insert(solved.begin(), solved.end());
  if (!given.formula.empty()) {
    const auto f = evaluate(given.formula, names);
    if (!f || names.emplace("f", *f).first->second != *f) return std::nullopt;
  }
  for (size_t d = 0; d < words.size(); ++d) {
    if (evaluate(words[d], names) != given.sizes[leading + d]) return std::nullopt;
  }
  Numbers out;
  for (const std::string& word : postfix_sizes(given.out)) {
    if (word == "...") {
      out.assign(given.sizes.begin(), given.sizes.begin() + leading);
    } else if (out.emplace_back(evaluate(word, names).value_or(-1)) < 0) {
      return std::nullopt;
    }
  }
  return out;
}

/// It fills `solved` with what the library has found for each name.
std::optional<Numbers> infer(const Op& op, const Case& given, Names& solved) {
  const std::array operands{Operand(op.arguments[0], TensorRef{.sizes = given.sizes}),
                            Operand(op.arguments[1], integer_value(given.k))};
  try {
    const Sizes sizes(op, operands);
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      if (!op.symbols[i].is_arithmetic()) solved[op.symbols[i].name] = sizes.named(i);
    }
    const auto out = sizes.of(op.results[0]);
    return Numbers(out.begin(), out.end());
  } catch (const opwright::Error&) {
    return std::nullopt;
  }
}

opwright_param param(std::string_view name, std::string_view shape, opwright_kind kind,
                     uint32_t flags) {
  return {
      sizeof(opwright_param), abi_text(name), {}, abi_text(shape), kind, OPWRIGHT_INT64, 0, flags};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Case given = read_case(as_text(data, size));
  const std::array params{param("x", given.x, OPWRIGHT_KIND_TENSOR, 0),
                          param("out", given.out, OPWRIGHT_KIND_TENSOR, OPWRIGHT_PARAM_RESULT),
                          param("k", "", OPWRIGHT_KIND_INTEGER, 0)};
  const opwright_signature signature{sizeof(signature), 1, params.size(), params.data(), {}, {}};
  opwright_declaration declaration{};
  declaration.space = declaration.name = abi_text("fuzz");
  declaration.signature = &signature;
  opwright_option formula{};
  formula.kind = OPWRIGHT_OPTION_DIMENSION;
  formula.key = abi_text("f");
  formula.value = abi_text(given.formula);

  Options options;
  if (!given.formula.empty()) options.push_back(&formula);

  Op op;
  try {
    op = read_op(declaration, options);
  } catch (const opwright::Error&) {
    return 0;
  }
  Names solved;
  const std::optional<Numbers> inferred = infer(op, given, solved);
  // The reference cannot solve arithmetic in the shape of x. It checks what the library has solved.
  const bool needs_solving = given.x.find_first_of("+-*/") != std::string::npos;
  if (needs_solving && !inferred) return 0;
  const GivenSizes known(op, /*lists=*/false);
  for (size_t i = 0; i < op.symbols.size(); ++i) {
    if (!known.has_all(std::array{Term{.symbol = i}})) return 0;
  }
  require(inferred == reference(given, needs_solving ? solved : Names()),
          "the sizes are those of the reference");
  return 0;
}
