// Reads the second half of an `ow::bind`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <opwright/shape/text.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What a parameter of a rule stands for: something with a name, or a property of that.
struct Meaning {
  enum class Part : uint8_t { whole, size, shape, dtype };

  std::string_view name;
  Part part = Part::whole;
  int64_t dimension = 0;  // Of a size: -1 is the last.
};

/// Takes "x", "x.size(-1)", "x.shape" and "x.dtype", and the last two as C++ spells them.
constexpr std::optional<Meaning> read_meaning(std::string_view text) {
  using Part = Meaning::Part;
  const std::string_view name = text.substr(0, text.find('.'));
  if (!is_identifier(name)) return std::nullopt;
  text.remove_prefix(name.size());
  if (text.empty()) return Meaning{name};
  if (text == ".shape" || text == ".sizes()") return Meaning{name, Part::shape};
  if (text == ".dtype" || text == ".scalar_type()") return Meaning{name, Part::dtype};

  constexpr std::string_view kSize = ".size(";
  if (!text.starts_with(kSize) || !text.ends_with(')')) return std::nullopt;
  text = text.substr(kSize.size(), text.size() - kSize.size() - 1);
  const bool is_negative = text.starts_with('-');
  const int64_t number = size_literal(text.substr(is_negative ? 1 : 0));
  if (number < 0 || (is_negative && number == 0)) return std::nullopt;
  return Meaning{name, Part::size, is_negative ? -number : number};
}

OPWRIGHT_END_DETAIL
