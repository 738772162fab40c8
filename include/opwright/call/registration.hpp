// The names that an op takes in PyTorch, each with its schema, tags and routes. The full host and
// the stable adapter both register exactly this.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/routes.hpp>
#include <opwright/call/stand_in.hpp>
#include <opwright/catalog/schema.hpp>

// The tags that are known by name. A file with PyTorch's headers can give any other by its number.
#define OPWRIGHT_DETAIL_NAMED_TAGS(tag)                                                       \
  tag(cudagraph_unsafe), tag(dynamic_output_shape), tag(flexible_layout),                     \
      tag(needs_contiguous_strides), tag(needs_exact_strides), tag(needs_fixed_stride_order), \
      tag(nondeterministic_bitwise), tag(nondeterministic_seeded), tag(pointwise),            \
      tag(pt2_compliant_tag)

OPWRIGHT_BEGIN_DETAIL

/// Whether the op draws from one of PyTorch's generators by itself.
inline bool is_random(const Op& op) {
  const auto is_generator = [](const Param& param) {
    return param.type.kind == OPWRIGHT_KIND_GENERATOR;
  };
  return std::ranges::any_of(op.arguments, is_generator) ||
         std::ranges::count(op.tags, "nondeterministic_seeded") > 0;
}

struct SchemaArgument {
  std::string name;
  std::string type;              // As a schema writes it.
  const Param* param = nullptr;  // Null for one that only this name has.
};

/// One name of an op.
struct Registration {
  bool is_stand_in() const { return role == Role::traced_stand_in || role == Role::pure_stand_in; }

  std::string name;
  Role role;
  bool is_public;        // Callers know it, so a later definition must keep its schema.
  bool has_all_results;  // Hidden ones too, and none that is an argument.
  bool trusts_schema;    // TorchScript may then drop a call, or take it for a constant.
  std::vector<SchemaArgument> arguments;  // Those of a stand-in have no defaults and no keywords.
  std::string results;
  std::vector<std::string_view> tags;
  std::vector<KeyAction> routes;
};

inline std::vector<SchemaArgument> schema_arguments(const Op& op, const Registration& name) {
  std::vector<SchemaArgument> all;
  if (name.is_stand_in()) all = {{"_fresh", "Tensor?"}, {"_empty_lists", "int"}};
  const auto add = [&](const std::string& own_name, std::string type, const Param* param) {
    all.push_back(
        {name.is_stand_in() ? concat({"_", all.size()}) : own_name, std::move(type), param});
  };
  if (needs_anchor(op) && name.has_all_results) add("_anchor", "Tensor", nullptr);
  for (const Param& param : op.arguments) {
    const bool is_pure = name.role == Role::pure_stand_in;
    add(param.name, is_pure ? type_text(param.type) : argument_type_text(op, param.index), &param);
  }
  return all;
}

inline void require_known_tag(std::string_view tag) {
  if (size_literal(tag) >= 0) return;
  std::string names;
  for (const std::string_view known : {OPWRIGHT_DETAIL_NAMED_TAGS(OPWRIGHT_DETAIL_TEXT)}) {
    if (known == tag) return;
    append_item(names, {known});
  }
  fail({"the tag ", tag, " is none of ", names, ". Pass any other as an at::Tag"});
}

/// Those of the definition, and those that follow from it.
inline std::vector<std::string_view> tags_of(const Op& op, bool is_wrapper,
                                             const TorchFacts& facts) {
  std::vector<std::string_view> tags;
  const auto add = [&](std::string_view tag) {
    require_known_tag(tag);
    if (std::ranges::count(tags, tag) == 0) tags.push_back(tag);
  };
  std::ranges::for_each(op.tags, add);
  if (op.has_fake() && !op.as_is) add("pt2_compliant_tag");
  const auto is_for_cuda = [](const Kernel& kernel) { return kernel.device == kCuda.name; };
  if (op.cpu_fallback && std::ranges::none_of(op.kernels, is_for_cuda)) add("cudagraph_unsafe");
  if (facts.is_random || (is_wrapper && op.draws())) add("nondeterministic_seeded");
  return tags;
}

inline Registration registration_of(const Op& op, Role role, std::string name,
                                    const TorchFacts& facts) {
  Registration made{};
  made.role = role;
  const bool is_wrapper = role != Role::kernels && !made.is_stand_in();
  made.is_public = name == op.full_name();
  made.name = std::move(name);
  made.has_all_results = needs_wrapper(op) && !is_wrapper;
  const bool is_pure = !op.side_effects && !facts.is_random && !(is_wrapper && op.draws());
  // PyTorch refuses alias marks in a schema that is not trusted.
  made.trusts_schema = is_pure || op.mutates() || op.any_argument(&Param::has_alias_mark);
  made.arguments = schema_arguments(op, made);
  made.results = made.has_all_results ? inner_results_text(op) : results_text(op);
  made.tags = tags_of(op, is_wrapper, facts);
  made.routes = RouteList(op, role, facts).routes();
  return made;
}

/// Each name comes before those that call it. Throws if PyTorch cannot have the op.
inline std::vector<Registration> plan_registration(const Op& op, const TorchFacts& facts) {
  if (!op.written_schema.empty() && std::ranges::count(op.results, true, &Param::hidden) > 0) {
    fail({".schema() cannot hide a result"});
  }
  if (op.arguments.size() > most_arguments(op)) {
    fail({"it has ", op.arguments.size(), " arguments, but PyTorch takes at most ",
          most_arguments(op)});
  }
  std::vector<Registration> all;
  const auto add = [&](Role role, std::string name) {
    all.push_back(registration_of(op, role, std::move(name), facts));
  };
  const std::string name = op.full_name();
  for (const auto& [stand_in, role] : {std::pair(StandIn::traced, Role::traced_stand_in),
                                       std::pair(StandIn::pure, Role::pure_stand_in)}) {
    if (has_stand_in(op, facts.is_random, stand_in)) add(role, stand_in_name(name, stand_in));
  }
  add(Role::kernels, inner_name(op));
  if (!needs_wrapper(op)) return all;
  if (!has_python_name(op)) add(Role::unlisted_wrapper, name);
  const bool only_hides = only_hides_results(op) && facts.show_wrapper(op);
  add(only_hides ? Role::hiding_wrapper : Role::wrapper, python_name(name));
  return all;
}

OPWRIGHT_END_DETAIL
