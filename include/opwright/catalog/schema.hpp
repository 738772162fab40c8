// Writes an op's schema as `torch.library.infer_schema` does.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// As in `(a0!)`, for a mutated argument and for a result that is that argument.
inline std::string alias_text(size_t argument) {
  return argument != kNone ? concat({"(a", argument, "!)"}) : std::string();
}

inline std::string argument_type_text(const Op& op, size_t index) {
  const Param& argument = op.arguments[index];
  return type_text(argument.type, alias_text(argument.mutated ? index : kNone));
}

/// What stands between the parentheses. A bare text has no defaults, and numbers for names.
inline std::string arguments_text(const Op& op, bool bare) {
  std::string text;
  bool keyword_only = false;
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    const Param& argument = op.arguments[i];
    if (argument.keyword_only && !keyword_only) append_item(text, {"*"});
    keyword_only = argument.keyword_only;
    append_item(text, {argument_type_text(op, i), " ", bare ? concat({"_", i}) : argument.name});
    if (!bare && argument.default_value) {
      append(text, {"=", value_text(*argument.default_value, argument.type)});
    }
  }
  return text;
}

/// What stands behind the arrow: the results that callers see.
inline std::string results_text(const Op& op) {
  std::string text;
  size_t count = 0;
  for (const Param& result : op.results) {
    if (result.hidden) continue;
    ++count;
    append_item(text, {type_text(result.type, alias_text(result.returned_argument()))});
  }
  // A tuple's own parenthesis would be read as that of the results.
  return count == 1 && !text.starts_with('(') ? text : concat({"(", text, ")"});
}

inline std::string schema_text(const Op& op) {
  if (!op.written_schema.empty()) return concat({op.full_name(), op.written_schema});
  return concat(
      {op.full_name(), "(", arguments_text(op, /*bare=*/false), ") -> ", results_text(op)});
}

/// Why a definition cannot replace the first of its name, or nothing if it can. Only a new build of
/// the same source may change a schema, so a host does not ask for one.
inline std::string schema_conflict(std::string_view first, std::string_view place,
                                   std::string_view second) {
  if (first == second) return {};
  return concat({"it is already defined with another schema, which stays\n  first   ", first, " (",
                 place, ")\n  second  ", second});
}

OPWRIGHT_END_DETAIL
