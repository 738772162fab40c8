// Checks a hand-written schema against the C++ types, and takes names and mutation from it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/read_op.hpp>
#include <opwright/hosts/torch/run/schema.hpp>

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
    // Only a definition names its opaque types. In another kernel, unboxing checks them.
    const bool is_named = !params[i].type.is_opaque() || params[i].type.name != nullptr;
    if (is_named && written_type_text(*written[i].real_type()) != type_text(params[i].type)) {
      fail({"the ", what, " ", name, " is ", written[i].real_type()->str(), " in the schema, but ",
            type_text(params[i].type), " in the function"});
    }
  }
}

inline bool is_written_to(const c10::Argument& written) {
  return written.alias_info() != nullptr && written.alias_info()->isWrite();
}

/// The argument that a result such as `Tensor(a!)` stands for, or kNone.
inline size_t aliased_argument(const c10::FunctionSchema& schema, const c10::AliasInfo& alias) {
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::AliasInfo* other = schema.arguments()[i].alias_info();
    if (other != nullptr && other->beforeSets() == alias.beforeSets()) return i;
  }
  return kNone;
}

inline void read_written_argument(Op& op, Param& argument, const c10::Argument& written) {
  refuse_swap(*op.signature, argument.position, written.name());
  argument.name = written.name();
  argument.keyword_only = written.kwarg_only();
  argument.has_alias_mark = written.alias_info() != nullptr;
  argument.mutated = is_written_to(written) && argument.type.holds_tensors();
  // The value itself stays in the written schema.
  argument.default_value.reset();
  if (written.default_value()) argument.default_value.emplace();
}

inline void read_written_result(Op& op, Param& result, const c10::FunctionSchema& schema) {
  const c10::Argument& written = schema.returns()[result.index];
  if (!written.name().empty()) result.name = written.name();
  result.has_alias_mark = written.alias_info() != nullptr;
  result.mutated = false;
  if (!is_written_to(written)) return;
  const size_t argument = aliased_argument(schema, *written.alias_info());
  if (argument == kNone && !op.as_is) {
    fail({"a result of the schema aliases no argument. Remove its annotation, or say .as_is()"});
  }
  if (argument == kNone) return;
  if (op.as_is && !can_be_returned(op.arguments[argument], result)) return;
  result.mutated = true;
  result.same_as = argument;
}

/// Gives `written` the annotation that a schema inferred for `op` would have.
inline c10::Argument annotated(const c10::Argument& written, const Op& op, const Param& param,
                               size_t argument) {
  const bool is_mutated = argument != kNone && op.arguments[argument].mutated;
  const std::string type = type_text(param.type, alias_text(is_mutated ? argument : kNone));
  return {written.name(),
          written.type(),
          written.real_type(),
          written.N(),
          written.default_value(),
          written.kwarg_only(),
          alias_of(parse_schema(concat({"f(", type, " x) -> ()"})).arguments()[0])};
}

/// Rewrites the schema, where `.mutates` or `.reads` disagrees with it.
inline void correct_written_schema(Op& op, const c10::FunctionSchema& schema) {
  std::vector<c10::Argument> arguments = schema.arguments();
  std::vector<c10::Argument> results = schema.returns();
  const auto agrees = [&](const Param& argument) {
    return !argument.type.holds_tensors() ||
           argument.mutated == is_written_to(arguments[argument.index]);
  };
  if (std::ranges::all_of(op.arguments, agrees)) return;

  // All writes are annotated anew, since PyTorch prints `Tensor!` in a way that it cannot read.
  for (Param& argument : op.arguments) {
    c10::Argument& written = arguments[argument.index];
    if (!argument.mutated && !is_written_to(written)) continue;
    written = annotated(written, op, argument, argument.index);
    argument.has_alias_mark = argument.mutated;
  }
  for (const Param& result : op.results) {
    if (result.same_as == kNone) continue;
    if (!op.arguments[result.same_as].mutated) {
      fail({".reads() names ", op.arguments[result.same_as].name,
            ", but the schema returns it as written to"});
    }
    results[result.index] = annotated(results[result.index], op, result, result.same_as);
  }
  op.written_schema =
      c10::toString(c10::FunctionSchema("", "", std::move(arguments), std::move(results)));
}

inline void read_written_schema(Op& op, std::string_view text, const Options& options) {
  const size_t open = std::min(text.find('('), text.size());
  std::string name(text.substr(0, open));
  std::erase_if(name, [](char c) { return c == ' ' || c == '\n'; });
  if (!name.empty() && name != op.full_name() && !op.full_name().ends_with(concat({"::", name}))) {
    fail({"the schema is that of ", name});
  }
  op.written_schema = text.substr(open);
  const c10::FunctionSchema schema = parse_schema(concat({"f", op.written_schema}));
  check_written(schema.arguments(), op.arguments, "argument");
  check_written(schema.returns(), op.results, "result");
  for (Param& argument : op.arguments) {
    read_written_argument(op, argument, schema.arguments()[argument.index]);
  }
  for (Param& result : op.results) read_written_result(op, result, schema);
  apply_mutation(op, options);
  correct_written_schema(op, schema);
}

OPWRIGHT_END_DETAIL
