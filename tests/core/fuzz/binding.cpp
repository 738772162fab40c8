// What the reader of an `ow::bind` accepts is the one spelling of its meaning.
#include <string>

#include <opwright/catalog/binding.hpp>

#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using Part = opwright::detail::Meaning::Part;
  const std::string_view text = as_text(data, size);
  const auto meaning = opwright::detail::read_meaning(text);
  if (!meaning) return 0;
  require(text.starts_with(meaning->name) && !meaning->name.empty(), "the name comes first");
  const std::string_view rest = text.substr(meaning->name.size());
  switch (meaning->part) {
    case Part::whole: require(rest.empty(), "a whole has only a name"); break;
    case Part::shape: require(rest == ".shape" || rest == ".sizes()", "it says shape"); break;
    case Part::dtype: require(rest == ".dtype" || rest == ".scalar_type()", "it says dtype"); break;
    case Part::size:
      require(rest == ".size(" + std::to_string(meaning->dimension) + ")",
              "the dimension is read exactly");
  }
  return 0;
}
