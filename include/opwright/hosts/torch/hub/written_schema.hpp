// Checks a hand-written schema against the C++ types, and takes names and mutation from it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/read_params.hpp>
#include <opwright/hosts/torch/hub/schema.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A parsed type as `type_text` spells it: any C++ integer can stand for `int` and for `SymInt`.
inline std::string written_type_text(const c10::Type& type) {
  switch (type.kind()) {
    case c10::TypeKind::OptionalType:
      return concat({written_type_text(*type.containedType(0)), "?"});
    case c10::TypeKind::ListType: return concat({written_type_text(*type.containedType(0)), "[]"});
    case c10::TypeKind::IntType: return "SymInt";
    default: return type.str();
  }
}

inline void check_written(const std::vector<c10::Argument>& written,
                          const std::vector<Param>& params, const char* what) {
  if (written.size() != params.size()) {
    fail({"the schema has ", written.size(), " ", what, "s, but the function has ", params.size()});
  }
  for (size_t i = 0; i < params.size(); ++i) {
    const std::string& name = written[i].name().empty() ? params[i].name : written[i].name();
    if (written_type_text(*written[i].real_type()) != type_text(params[i].type)) {
      fail({"the ", what, " ", name, " is ", written[i].real_type()->str(), " in the schema, but ",
            type_text(params[i].type), " in the function"});
    }
    const c10::AliasInfo* alias = written[i].alias_info();
    if (alias != nullptr && !(alias->isWrite() && params[i].type.holds_tensors())) {
      fail({"the ", what, " ", name, " has an alias annotation that is no write to a tensor"});
    }
  }
}

/// The argument that a result such as `Tensor(a!)` stands for.
inline size_t aliased_argument(const c10::FunctionSchema& schema, const c10::AliasInfo& alias) {
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::AliasInfo* other = schema.arguments()[i].alias_info();
    if (other != nullptr && other->beforeSets() == alias.beforeSets()) return i;
  }
  fail({"a result of the schema aliases no argument"});
}

inline void read_written_schema(Op& op, std::string_view text) {
  const std::string_view name = text.substr(0, text.find('('));
  if (!name.empty() && name != op.full_name() && !op.full_name().ends_with(concat({"::", name}))) {
    fail({"the schema is that of ", name});
  }
  op.written_schema = text.substr(name.size());
  const c10::FunctionSchema schema = parse_schema(concat({"f", op.written_schema}));
  check_written(schema.arguments(), op.arguments, "argument");
  check_written(schema.returns(), op.results, "result");

  for (size_t i = 0; i < op.arguments.size(); ++i) {
    const c10::Argument& written = schema.arguments()[i];
    Param& argument = op.arguments[i];
    refuse_swap(*op.signature, argument.position, written.name());
    argument.name = written.name();
    argument.keyword_only = written.kwarg_only();
    argument.mutated = written.alias_info() != nullptr;
    // The value itself stays in the written schema.
    argument.default_value.reset();
    if (written.default_value()) argument.default_value.emplace();
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    const c10::Argument& written = schema.returns()[i];
    Param& result = op.results[i];
    if (!written.name().empty()) result.name = written.name();
    result.mutated = written.alias_info() != nullptr;
    if (result.mutated) result.same_as = aliased_argument(schema, *written.alias_info());
  }
}

OPWRIGHT_END_DETAIL
