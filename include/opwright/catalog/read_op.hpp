// Turns a declaration and its options into a checked Op, all but the links to other ops.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/check_op.hpp>
#include <opwright/catalog/op.hpp>
#include <opwright/catalog/read_kernels.hpp>
#include <opwright/catalog/read_params.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Applies a written schema to an op, with its corrections. Only
/// the PyTorch host has one, since the parser is PyTorch's.
using SchemaReader = void (*)(Op& op, std::string_view schema, const Options& options);

/// The name that a declaration ends up with, as in "demo::add.out".
inline std::string declared_name(const opwright_declaration& declaration) {
  opwright_text name = declaration.name;
  opwright_text overload{};
  for (const auto* option = declaration.options; option != nullptr; option = option->next) {
    if (option->kind == OPWRIGHT_OPTION_NAME) name = option->key;
    if (option->kind == OPWRIGHT_OPTION_OVERLOAD) overload = option->key;
  }
  return concat({declaration.space, "::", name, overload.size != 0 ? "." : "", overload});
}

inline std::string place_of(const opwright_declaration& declaration) {
  return concat({declaration.file, ":", declaration.line});
}

inline void read_name(Op& op, const opwright_declaration& declaration) {
  const std::string full_name = declared_name(declaration);
  const std::string_view local = std::string_view(full_name).substr(declaration.space.size + 2);
  const size_t dot = local.find('.');
  const std::string_view name = local.substr(0, dot);
  if (dot != std::string_view::npos) op.overload = local.substr(dot + 1);
  if (!is_identifier(view(declaration.space)) || !is_identifier(name) ||
      (dot != std::string_view::npos && !is_identifier(op.overload))) {
    fail({"a namespace, a name and an overload name are each letters, digits and underscores"});
  }
  op.name = concat({declaration.space, "::", name});
}

inline void apply_mutation(Op& op, const Options& options) {
  for (const opwright_option* option : options) {
    const bool mutates = option->kind == OPWRIGHT_OPTION_MUTATES;
    if (!mutates && option->kind != OPWRIGHT_OPTION_READS) continue;
    const char* call = mutates ? ".mutates" : ".reads";
    require_aten(op, call, "use In or InOut");
    for (const opwright_option* other : options) {
      if (mutates && other->kind == OPWRIGHT_OPTION_READS &&
          view(other->key) == view(option->key)) {
        fail({"both .mutates and .reads name ", option->key});
      }
    }
    Param& argument = op.arguments[find_tensor(op.arguments, option->key, call)];
    argument.mutated = mutates;
    argument.declared_read_only = !mutates;
  }
}

/// Settles what is mutated, and with a written schema the names and defaults too.
inline void apply_schema(Op& op, const Options& options, SchemaReader read_schema) {
  const opwright_option* written = find_option(options, OPWRIGHT_OPTION_SCHEMA);
  if (written == nullptr) return apply_mutation(op, options);
  require_aten(op, ".schema", "the signature says it all");
  if (find_option(options, OPWRIGHT_OPTION_ARG) != nullptr) {
    fail({".schema() replaces arg(); give only one"});
  }
  if (read_schema == nullptr) fail({"only the PyTorch host can read .schema()"});
  read_schema(op, view(written->key), options);
}

inline void apply_trim(Op& op, const opwright_option& option) {
  Param& result = op.results[find_tensor(op.results, option.key, ".trim")];
  result.cut_to = find_tensor(op.results, option.value, ".trim");
  Param& count = op.results[result.cut_to];
  count.hidden = true;
  const bool shapes_fit = !result.shape.has_ellipsis && !result.shape.dimensions.empty() &&
                          !count.shape.has_ellipsis && count.shape.dimensions.empty();
  if (&result == &count || result.type.wrappers != 0 || count.type.wrappers != 0 ||
      (op.portable() && !shapes_fit)) {
    fail({".trim() cuts the first named dimension of ", result.name, " to ", count.name,
          ", which must be another tensor, of rank 0"});
  }
}

inline void apply_fake_like(Op& op, const opwright_option& option) {
  require_aten(op, ".fake", "the shape text is the fake");
  const size_t model = find_tensor(op.arguments, option.key, "like");
  for (Param& result : op.results) {
    if (result.sizes_like != kNone || result.same_as != kNone) continue;
    if (!result.type.is(OPWRIGHT_KIND_TENSOR) || op.arguments[model].type.wrappers != 0) {
      fail({"like(\"", option.key, "\") needs a plain tensor as argument and as result"});
    }
    result.sizes_like = model;
    result.fake_dtype = view(option.value);
    return;
  }
  fail({".fake() has more rules than the op has results"});
}

inline void mark_non_differentiable(Op& op, opwright_text name) {
  const bool is_result = find_param(op.results, view(name)) != kNone;
  std::vector<Param>& params = is_result ? op.results : op.arguments;
  params[find_tensor(params, name, ".non_differentiable")].differentiable = false;
}

inline void set_mode(Op& op, Op::Mode mode, const char* call) {
  require_aten(op, call, "the compiler decides the devices");
  if (op.mode != Op::Mode::kernels && op.mode != mode) {
    fail({"it cannot be both .any_device() and .composite()"});
  }
  op.mode = mode;
}

inline void link_op(std::string& link, opwright_text space, opwright_text name) {
  const std::string full_name = concat({space, "::", name});
  if (!link.empty() && link != full_name) fail({"it has two rules: ", link, " and ", full_name});
  link = full_name;
}

/// Result `k` of a derived backward is the gradient of its tensor `k`, not counting discrete ones.
/// It is optional if there are more.
inline void set_formula(Op& op, std::string_view role) {
  using Formula = Op::Formula;
  op.formula = role == "backward" ? Formula::backward
               : role == "jvp"    ? Formula::jvp
                                  : Formula::written;
  if (op.formula != Formula::backward) return;
  auto result = op.results.begin();
  for (const Param& argument : op.arguments) {
    if (!argument.type.holds_tensors() || argument.is_discrete || result == op.results.end())
      continue;
    if (op.results.size() > 1) result->type = TypeCode().wrapped(OPWRIGHT_OPTIONAL);
    (result++)->sizes_like = argument.index;
  }
}

inline void mark_discrete(Op& op, std::string_view position) {
  Param& argument = op.arguments.at(static_cast<size_t>(size_literal(position)));
  argument.is_discrete = true;
  argument.differentiable = false;
}

/// A formula's own derivatives serve where the definition names none.
inline void link_derived(Op& op, opwright_text space, const Options& options) {
  for (const opwright_option* option : options) {
    const bool is_backward = option->kind == OPWRIGHT_OPTION_DERIVED_BACKWARD;
    if (!is_backward && option->kind != OPWRIGHT_OPTION_DERIVED_JVP) continue;
    Derivative& derivative = is_backward ? op.backward : op.jvp;
    if (!derivative.exists()) link_op(derivative.name, space, option->key);
  }
}

/// What an op with derivatives mutates is state, like running statistics, and takes no part in
/// them.
inline void mark_state(Op& op) {
  for (Param& argument : op.arguments) {
    if (argument.mutated && op.has_derivative()) argument.differentiable = false;
  }
}

/// Applies the options that need the final names and nothing else.
inline void apply_option(Op& op, opwright_text space, const opwright_option& option) {
  switch (option.kind) {
    case OPWRIGHT_OPTION_DOC: op.doc = view(option.key); return;
    case OPWRIGHT_OPTION_TAG: op.tags.push_back(view(option.key)); return;
    case OPWRIGHT_OPTION_SIDE_EFFECTS: op.side_effects = true; return;
    case OPWRIGHT_OPTION_CPU_FALLBACK: op.cpu_fallback = true; return;
    case OPWRIGHT_OPTION_AUTOCAST: op.autocast = view(option.key); return;
    case OPWRIGHT_OPTION_DEBUG: op.is_debug = true; return;
    case OPWRIGHT_OPTION_HIP: op.uses_hip = true; return;
    case OPWRIGHT_OPTION_CAST_BACK: op.casts_back = true; return;
    case OPWRIGHT_OPTION_PYTHON_MODULE: op.python_module = &option; return;
    case OPWRIGHT_OPTION_BIND_BACKWARD: op.backward.bindings.push_back(&option); return;
    case OPWRIGHT_OPTION_BIND_JVP: op.jvp.bindings.push_back(&option); return;
    case OPWRIGHT_OPTION_AS_IS: return require_aten(op, ".as_is", "the views say what it takes");
    case OPWRIGHT_OPTION_RUNS_ON:
      return require_aten(op, ".runs_on",
                          "the macro says the device, as OPWRIGHT_CUDA_KERNEL does");
    case OPWRIGHT_OPTION_ON_CPU:
      require_aten(op, ".on_cpu", "take a number or a std::vector of them");
      op.arguments[find_tensor(op.arguments, option.key, ".on_cpu")].stays_on_cpu = true;
      return;
    case OPWRIGHT_OPTION_ANY_DEVICE: return set_mode(op, Op::Mode::any_device, ".any_device");
    case OPWRIGHT_OPTION_COMPOSITE: return set_mode(op, Op::Mode::composite, ".composite");
    case OPWRIGHT_OPTION_BACKWARD: return link_op(op.backward.name, space, option.key);
    case OPWRIGHT_OPTION_JVP: return link_op(op.jvp.name, space, option.key);
    case OPWRIGHT_OPTION_VMAP: return link_op(op.vmap, space, option.key);
    case OPWRIGHT_OPTION_NON_DIFFERENTIABLE: return mark_non_differentiable(op, option.key);
    case OPWRIGHT_OPTION_TRIM: return apply_trim(op, option);
    case OPWRIGHT_OPTION_FAKE_LIKE: return apply_fake_like(op, option);
    case OPWRIGHT_OPTION_ELEMENTWISE: return set_formula(op, view(option.key));
    case OPWRIGHT_OPTION_ROWWISE: op.is_rowwise = true; return;
    case OPWRIGHT_OPTION_DISCRETE: return mark_discrete(op, view(option.key));
    case OPWRIGHT_OPTION_METAL:
      if (op.metal != nullptr) fail({"it has two kernels for MPS"});
      op.metal = &option;
      return;
    case OPWRIGHT_OPTION_SAVED_ONLY:
      op.results[find_tensor(op.results, option.key, ".saved_only")].hidden = true;
      return;
    case OPWRIGHT_OPTION_DIMENSION:
      return op.symbols.read_formula(view(option.key), view(option.value));
    case OPWRIGHT_OPTION_CONDITION:
      return op.symbols.read_requirement(view(option.key), view(option.value));
    case OPWRIGHT_OPTION_STRIDED:
      require_aten(op, ".strided", "write In<T, \"m n\", opwright::strided>");
      if (option.key.size != 0) {
        op.arguments[find_tensor(op.arguments, option.key, ".strided")].strided = true;
      } else {
        for (Param& argument : op.arguments) argument.strided = true;
      }
      return;
    default:
      if (option.kind > OPWRIGHT_OPTION_DISCRETE) fail({"it needs a newer release of opwright"});
  }
}

/// Shape text may use an argument's C++ name, even if the definition renames it.
inline size_t find_size_argument(const Op& op, std::string_view name) {
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (view(param_at(*op.signature, op.arguments[i].position).name) == name) return i;
  }
  return find_param(op.arguments, name);
}

inline void link_symbols(Op& op) {
  for (size_t i = 0; i < op.symbols.size(); ++i) {
    Symbol& symbol = op.symbols[i];
    const size_t argument = find_size_argument(op, symbol.name);
    if (argument == kNone) continue;
    const Param& named = op.arguments[argument];
    if (named.type.holds_tensors() && !named.is_tensor_list()) continue;
    if (!named.type.is(OPWRIGHT_KIND_INTEGER) && !named.is_tensor_list()) {
      fail({"the size ", symbol.name, " is named like an argument that is not a plain integer"});
    }
    symbol.argument = argument;
  }
}

/// A strided Out follows the first input with its shape text, or else with as many dimensions.
inline size_t find_layout_model(const Op& op, const Param& result) {
  size_t found = kNone;
  for (const Param& input : op.arguments) {
    if (!input.type.is(OPWRIGHT_KIND_TENSOR) || input.broadcasts) continue;
    if (op.symbols.text(input.shape) == op.symbols.text(result.shape)) return input.index;
    const bool is_as_long = input.shape.dimensions.size() == result.shape.dimensions.size();
    if (found == kNone && is_as_long) found = input.index;
  }
  return found;
}

inline void link_views(Op& op) {
  if (!op.portable()) return;
  for (const Param& argument : op.arguments) {
    if (op.first_list == kNone && argument.is_tensor_list()) op.first_list = argument.index;
  }
  for (Param& result : op.results) {
    if ((param_at(*op.signature, result.position).flags & OPWRIGHT_PARAM_STRIDED) == 0) continue;
    result.layout_like = find_layout_model(op, result);
    if (result.layout_like != kNone && result.shape.dimensions.size() > 1) continue;
    fail({result.name,
          " is strided, so it takes the order of its named dimensions from an input. It needs two "
          "or more, and a required input with as many that does not broadcast"});
  }
}

/// The op that `declaration` and `options` declare. Throws what is wrong with it.
inline Op read_op(const opwright_declaration& declaration, const Options& options,
                  SchemaReader read_schema = nullptr) {
  Op op;
  op.place = place_of(declaration);
  op.signature = declaration.signature;
  read_name(op, declaration);
  op.as_is = find_option(options, OPWRIGHT_OPTION_AS_IS) != nullptr;
  read_signature(op);
  name_types(op, options);
  apply_args(op, options);
  move_seeds_to_end(op);
  apply_schema(op, options, read_schema);
  name_results(op, options);
  link_returned_arguments(op);
  for (const opwright_option* option : options) apply_option(op, declaration.space, *option);
  link_derived(op, declaration.space, options);
  mark_state(op);
  link_symbols(op);
  link_views(op);
  read_kernels(op, options);
  link_optional_results(op);
  check_params(op);
  check_shapes(op);
  check_lists(op);
  check_formula(op);
  check_foreign_kernels(op);
  check_state(op);
  check_adoption(op, options);
  check_combinations(op);
  return op;
}

OPWRIGHT_END_DETAIL
