// Any text is read safely, and a parameter list that the input spells out is read exactly.
#include <array>
#include <string>
#include <vector>

#include <opwright/signature/parameter_list.hpp>

#include "target.hpp"

namespace {

using opwright::detail::ParameterText;
using opwright::detail::read_parameter_list;

std::vector<ParameterText> read(std::string_view text) {
  std::vector<ParameterText> parameters(read_parameter_list(text, nullptr, 0));
  require(read_parameter_list(text, parameters.data(), parameters.size()) == parameters.size(),
          "the count does not depend on the capacity");
  return parameters;
}

void check_any_text(std::string_view text) {
  const char* covered = text.data();
  for (const auto& [name, default_text] : read(text)) {
    for (const std::string_view part : {name, default_text}) {
      if (part.empty()) continue;
      require(part.data() >= covered, "parts are in order and do not overlap");
      covered = part.data() + part.size();
      require(covered <= text.data() + text.size(), "parts lie inside the text");
    }
    require(name.find_first_of(" ,=()<>\"") == std::string_view::npos, "a name is one word");
  }
}

std::string take_type(std::string_view& input, int depth) {
  constexpr std::array kPlain{"int",
                              "unsigned long long",
                              "::at::Tensor",
                              "struct Mode",
                              "T",
                              "decltype(a < b, 1)",
                              "typename T::type",
                              "In<T, \"... m, n>\">",
                              "std::array<int, (1 > 0)>",
                              "Box<1 << 2, -1>"};
  const size_t choice = take_choice(input, kPlain.size() + (depth < 3 ? 3 : 0));
  if (choice < kPlain.size()) return kPlain[choice];
  const std::string inner = take_type(input, depth + 1);
  if (choice == kPlain.size()) return "std::optional<" + inner + ">";
  if (choice == kPlain.size() + 1) return "c10::List< const " + inner + " >";
  return "Pair<" + inner + ", " + take_type(input, depth + 1) + ">";
}

void check_spelled_list(std::string_view input) {
  constexpr std::array kBefore{"", "const ", "[[maybe_unused]] ", "__attribute__((unused)) "};
  constexpr std::array kAfter{" ", "& ", " const& ", " &&", " const ", "& __restrict__ "};
  constexpr std::array kDefaults{"",
                                 "1",
                                 "-1e-5f",
                                 "{1, 2}",
                                 "\"a, int b = \\\")\"",
                                 "','",
                                 "f<1, 2>(3, 4)",
                                 "a < b",
                                 "a > b",
                                 "a == b",
                                 "1'000",
                                 "Pair<A, B<C, D>>{}",
                                 "R\"x(, y = )\")x\"",
                                 "p->q",
                                 "f<a, b>=c>()"};
  std::string text = "(";
  std::vector<std::array<std::string, 2>> expected;
  while (!input.empty()) {
    if (!expected.empty()) text += ", ";
    text += kBefore[take_choice(input, kBefore.size())];
    text += take_type(input, 0);
    text += kAfter[take_choice(input, kAfter.size())];
    const std::string name = take_choice(input, 4) == 0 ? "" : "x" + std::to_string(text.size());
    std::string value = kDefaults[take_choice(input, kDefaults.size())];
    if (value.empty() && !expected.empty() && !expected.back()[1].empty()) value = "{}";
    text += name;
    if (!value.empty()) text += " = " + value;
    expected.push_back({name, value});
  }
  text += ") -> Pair<A, B>";

  const std::vector<ParameterText> found = read(text);
  require(found.size() == expected.size(), "every parameter is found");
  for (size_t i = 0; i < found.size(); ++i) {
    require(found[i].name == expected[i][0], "the name is as written");
    require(found[i].default_text == expected[i][1], "the default is as written");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input = as_text(data, size);
  if (input.starts_with('(')) {
    check_any_text(input);
  } else {
    check_spelled_list(input);
  }
  return 0;
}
