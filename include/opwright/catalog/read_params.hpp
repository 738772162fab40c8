// Builds an op's arguments and results from its signature and its `arg`s.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The options of a definition, then those of its extensions.
using Options = std::vector<const opwright_option*>;

/// The last one of a kind, or null.
inline const opwright_option* find_option(const Options& options, opwright_option_kind kind) {
  const opwright_option* found = nullptr;
  for (const opwright_option* option : options) {
    if (option->kind == kind) found = option;
  }
  return found;
}

inline void set_default(Param& argument, std::string_view text) {
  argument.default_value = read_default(text, argument.type);
  if (argument.default_value) return;
  fail({"the default of ", argument.name, " is ", text, ", which is not a value of its type (",
        argument.type.kind == OPWRIGHT_KIND_INTEGER ? "an integer of that width, " : "",
        type_text(argument.type), ")"});
}

inline void read_signature(Op& op) {
  for (size_t position = 0; position < op.signature->param_count; ++position) {
    const opwright_param& declared = param_at(*op.signature, position);
    if (declared.kind > OPWRIGHT_KIND_CONTAINER) fail({"it needs a newer release of opwright"});
    const bool is_result = (declared.flags & OPWRIGHT_PARAM_RESULT) != 0;
    std::vector<Param>& list = is_result ? op.results : op.arguments;
    Param& param = list.emplace_back();
    param.index = list.size() - 1;
    param.name = view(declared.name);
    if (param.name.empty()) param.name = concat({is_result ? "out" : "_", param.index});
    param.type = type_of(declared);
    param.position = position;
    param.mutated = (declared.flags & OPWRIGHT_PARAM_MUTATED) != 0;
    param.hidden = (declared.flags & OPWRIGHT_PARAM_SAVED_ONLY) != 0;
    param.is_seed = (declared.flags & OPWRIGHT_PARAM_SEED) != 0;
    param.broadcasts = !is_result && (declared.flags &
                                      (OPWRIGHT_PARAM_BROADCAST | OPWRIGHT_PARAM_ELEMENTWISE)) != 0;
    if (op.portable()) param.shape = op.symbols.read_shape(view(declared.shape));
    if (declared.default_text.size != 0) set_default(param, view(declared.default_text));
  }
  if (op.results.size() == 1 && param_at(*op.signature, op.results[0].position).name.size == 0) {
    op.results[0].name = "out";
  }
}

inline void name_types(Op& op, const Options& options) {
  for (const opwright_option* option : options) {
    if (option->kind != OPWRIGHT_OPTION_TYPE_NAME) continue;
    const auto position = static_cast<size_t>(size_literal(view(option->key)));
    const size_t count = op.arguments.size();
    (position < count ? op.arguments[position] : op.results.at(position - count)).type.name =
        &option->value;
  }
  for (const std::vector<Param>* params : {&op.arguments, &op.results}) {
    for (const Param& param : *params) {
      if (!param.type.is_opaque() || param.type.name != nullptr) continue;
      fail({"the class of ", param.name, " is not registered yet. Define the op behind m.class_"});
    }
  }
}

/// The tensor parameter that a builder call names.
inline size_t find_tensor(const std::vector<Param>& params, opwright_text name, const char* call) {
  const size_t index = find_param(params, view(name));
  if (index == kNone) fail({call, "(\"", name, "\") names none of ", names_of(params)});
  if (!params[index].type.holds_tensors()) fail({call, "(\"", name, "\") names no tensor"});
  return index;
}

/// Refuses a name that the C++ function uses for another parameter: the two were likely swapped.
inline void refuse_swap(const opwright_signature& signature, size_t position,
                        std::string_view name) {
  for (size_t other = 0; other < signature.param_count; ++other) {
    if (other != position && !name.empty() && view(param_at(signature, other).name) == name) {
      fail({name, " is given as parameter ", position, ", but it is parameter ", other, " of ",
            signature.name, signature.text});
    }
  }
}

/// Callers need not pass the seed of a Random, so it follows the other arguments.
inline void move_seeds_to_end(Op& op) {
  std::vector<Param> ordered;
  for (const bool seeds : {false, true}) {
    for (const Param& argument : op.arguments) {
      if (argument.is_seed != seeds) continue;
      const bool follows_keyword = !ordered.empty() && ordered.back().keyword_only;
      Param& moved = ordered.emplace_back(argument);
      moved.index = ordered.size() - 1;
      if (!seeds) continue;
      moved.keyword_only = moved.keyword_only || follows_keyword;
      moved.default_value.emplace();
      moved.differentiable = false;
    }
  }
  op.arguments = std::move(ordered);
}

/// An argument that the signature implies, but does not have. It stands before any seeds. Returns
/// its index.
inline size_t add_argument(Op& op, std::string name, opwright_kind kind, Value default_value) {
  size_t index = op.arguments.size();
  while (index > 0 && op.arguments[index - 1].is_seed) ++op.arguments[--index].index;
  Param& added = *op.arguments.emplace(op.arguments.begin() + static_cast<std::ptrdiff_t>(index));
  added.name = std::move(name);
  added.type = {kind};
  added.position = kNone;
  added.default_value = std::move(default_value);
  added.keyword_only = index > 0 && op.arguments[index - 1].keyword_only;
  return added.index = index;
}

/// The argument `needs_grad_x` says whether a portable kernel gets its optional `grad_x`.
inline void link_optional_results(Op& op) {
  for (Param& result : op.results) {
    if (!op.portable() || !result.type.is_optional()) continue;
    if (result.hidden) fail({result.name, " is optional, so it cannot be hidden from callers"});
    const std::string name = "needs_" + result.name;
    result.needed_by = find_param(op.arguments, name);
    if (result.needed_by == kNone) {
      result.needed_by = add_argument(op, name, OPWRIGHT_KIND_BOOLEAN, {Value::Kind::boolean, 1});
    } else if (!op.arguments[result.needed_by].type.is(OPWRIGHT_KIND_BOOLEAN)) {
      fail({name, " says whether ", result.name, " is computed, so it must be a bool"});
    }
  }
}

inline void apply_args(Op& op, const Options& options) {
  size_t count = 0;
  for (const opwright_option* option : options) {
    count += option->kind == OPWRIGHT_OPTION_ARG ? 1 : 0;
  }
  const bool in_order = count == op.arguments.size();
  if (count != 0 && !in_order && op.signature->text.size == 0) {
    fail({"the function has ", op.arguments.size(), " arguments, but ", count, " are named"});
  }

  size_t position = 0;
  bool keywords_start = false;
  for (const opwright_option* option : options) {
    keywords_start = keywords_start || option->kind == OPWRIGHT_OPTION_KEYWORD_ONLY;
    if (option->kind != OPWRIGHT_OPTION_ARG) continue;
    const size_t index = in_order ? position++ : find_param(op.arguments, view(option->key));
    if (index == kNone) {
      fail({"arg(\"", option->key, "\") is none of ", names_of(op.arguments),
            ". To rename, give one arg per argument"});
    }
    Param& argument = op.arguments[index];
    refuse_swap(*op.signature, argument.position, view(option->key));
    argument.name = view(option->key);
    if (option->value.size != 0) set_default(argument, view(option->value));
    for (size_t i = index; keywords_start && i < op.arguments.size(); ++i) {
      op.arguments[i].keyword_only = true;
    }
    keywords_start = false;
  }
  if (keywords_start) fail({"kw_only() must stand before an arg"});
}

inline void name_results(Op& op, const Options& options) {
  size_t count = 0;
  for (const opwright_option* option : options) {
    if (option->kind != OPWRIGHT_OPTION_RETURNS) continue;
    if (count < op.results.size()) {
      Param& result = op.results[count];
      result.name = view(option->key);
      const size_t argument = find_param(op.arguments, result.name);
      if (argument != kNone && op.arguments[argument].mutated) result.same_as = argument;
    }
    ++count;
  }
  if (count != 0 && count != op.results.size()) {
    fail({"it has ", op.results.size(), " results, but .returns() names ", count});
  }
}

inline bool can_be_returned(const Param& argument, const Param& result) {
  return argument.type.required().is(OPWRIGHT_KIND_TENSOR) && result.type.is(OPWRIGHT_KIND_TENSOR);
}

/// Finds the argument behind each `Tensor&` result.
inline void link_returned_arguments(Op& op) {
  size_t mutated = 0;
  size_t only = kNone;
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (op.arguments[i].mutated && op.arguments[i].type.is(OPWRIGHT_KIND_TENSOR)) {
      ++mutated;
      only = i;
    }
  }
  for (Param& result : op.results) {
    if (result.mutated && result.same_as == kNone) {
      if (mutated != 1) {
        fail({"it returns a reference and mutates ", mutated,
              " tensors. Name the argument that it returns with .returns(\"x\")"});
      }
      result.same_as = only;
    }
    if (result.same_as != kNone && op.portable()) {
      fail({"its result ", result.name, " is an Out, so it cannot be named like an InOut"});
    }
    if (result.same_as == kNone) continue;
    const Param& argument = op.arguments[result.same_as];
    if (!can_be_returned(argument, result)) {
      fail({"it returns its argument ", argument.name,
            ", so both must be plain tensors, though the argument may be optional"});
    }
    if (argument.type.is_optional()) std::swap(result.same_as, result.may_be);
  }
}

inline void check_names(const std::vector<Param>& params) {
  for (size_t i = 0; i < params.size(); ++i) {
    const std::string& name = params[i].name;
    if (!is_identifier(name)) fail({"\"", name, "\" is not a valid name for a parameter"});
    if (find_param(params, name) != i) fail({"two parameters are called ", name});
  }
}

inline void check_params(const Op& op) {
  check_names(op.arguments);
  check_names(op.results);
  const Param* defaulted = nullptr;
  for (const Param& argument : op.arguments) {
    if (argument.default_value) {
      defaulted = &argument;
    } else if ((param_at(*op.signature, argument.position).flags & OPWRIGHT_PARAM_UNREAD_DEFAULT) !=
               0) {
      fail({"the default of ", argument.name, " is not a plain literal, so it cannot be read. ",
            "Repeat it in the definition: m.def(op, ow::arg(\"", argument.name, "\") = ...)"});
    } else if (defaulted != nullptr && !argument.keyword_only && op.written_schema.empty()) {
      fail({argument.name, " has no default, but follows ", defaulted->name,
            ", which has one. Give it a default or make it keyword-only"});
    }
  }
  bool returns = false;
  for (const Param& result : op.results) returns = returns || !result.hidden;
  if (!returns && !op.mutates() && !op.side_effects && !op.as_is) {
    fail(
        {"it returns nothing and mutates nothing, so a compiler would drop the call. Declare what "
         "it writes with .mutates(\"x\") or InOut, or say .side_effects()"});
  }
}

OPWRIGHT_END_DETAIL
