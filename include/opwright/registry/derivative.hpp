// Binds a backward, a jvp or a vmap rule to its op, by name.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/registry/op.hpp>
#include <opwright/registry/read_kernels.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class DerivativeBinder {
 public:
  /// Gradients flow from `op`'s results to its arguments, and tangents the other way.
  DerivativeBinder(const Op& op, const Op& rule, bool is_backward)
      : op_(op),
        rule_(rule),
        prefix_(is_backward ? "grad_" : "tangent_"),
        flow_(is_backward ? Source::Kind::gradient : Source::Kind::tangent),
        from_(is_backward ? op.results : op.arguments),
        to_(is_backward ? op.arguments : op.results) {}

  OPWRIGHT_COLD void bind(Derivative& derivative) const {
    if (rule_.mutates()) fail({rule_.name, " is a derivative, so it cannot mutate"});
    derivative.rule = &rule_;
    for (const Param& argument : rule_.arguments) derivative.inputs.push_back(source(argument));
    for (const Param& result : rule_.results) {
      if (!result.hidden) derivative.outputs.push_back(target(result));
    }
  }

 private:
  OPWRIGHT_COLD size_t find_prefixed(const Sequence<Param>& params, std::string_view name) const {
    if (!name.starts_with(prefix_)) return kNone;
    const size_t index = find_param(params, name.substr(prefix_.size()));
    return index != kNone && params[index].type.holds_tensors() ? index : kNone;
  }

  /// A tensor that is always there and has the dimension `name`.
  OPWRIGHT_COLD Source find_dimension(std::string_view name) const {
    const size_t symbol = op_.symbols.find(name);
    const bool is_dimension = symbol != kNone && op_.symbols[symbol].argument == kNone;
    for (const auto kind : {Source::Kind::argument_size, Source::Kind::result_size}) {
      const auto& params = kind == Source::Kind::argument_size ? op_.arguments : op_.results;
      for (size_t i = 0; is_dimension && i < params.size(); ++i) {
        const Sequence<Term>& terms = params[i].shape.dimensions;
        for (size_t d = 0; d < terms.size() && !params[i].type.is_optional(); ++d) {
          const bool is_cut = d == 0 && params[i].cut_to != kNone;
          if (terms[d].symbol == symbol && !is_cut) return {kind, i, terms.size() - d};
        }
      }
    }
    return {Source::Kind::argument_size, kNone};
  }

  OPWRIGHT_COLD Source source(const Param& param) const {
    const std::string& name = param.name;
    // A tensor `k` and a dimension `k` can share a name: the parameter's type tells them apart.
    const bool is_integer = param.type.is(OPWRIGHT_KIND_INTEGER);
    Source size = find_dimension(name);
    if (!is_integer) size.index = kNone;
    const bool wants_size = size.index != kNone;
    const Source argument{Source::Kind::argument,
                          wants_size ? kNone : find_param(op_.arguments, name)};
    const Source result{Source::Kind::result, wants_size ? kNone : find_param(op_.results, name)};
    const Source derivative{flow_, find_prefixed(from_, name)};

    const Source* found = nullptr;
    for (const Source* candidate : {&argument, &result, &derivative, &std::as_const(size)}) {
      if (candidate->index == kNone) continue;
      if (found != nullptr) {
        fail({"the parameter ", name, " of ", rule_.name, " could mean two things among ",
              names_of(op_.arguments), " -> ", names_of(op_.results), ". Rename one"});
      }
      found = candidate;
    }
    if (found == nullptr) {
      fail({"the parameter ", name, " of ", rule_.name,
            " matches nothing. It can be named like an argument ", names_of(op_.arguments),
            ", a result ", names_of(op_.results), " or a dimension, or be ", prefix_,
            " and one of ", names_of(from_)});
    }
    if (found == &argument) check_type(param, op_.arguments[found->index].type);
    if (found == &result) check_type(param, op_.results[found->index].type);
    if (found == &derivative) check_type(param, from_[found->index].type);
    return *found;
  }

  OPWRIGHT_COLD void check_type(const Param& param, TypeCode given) const {
    if (param.type.matches(given) || param.type.required().matches(given)) return;
    fail({"the parameter ", param.name, " of ", rule_.name, " is ", type_text(param.type),
          ", but it receives ", type_text(given)});
  }

  OPWRIGHT_COLD size_t target(const Param& result) const {
    const size_t index = find_prefixed(to_, result.name);
    if (index == kNone) {
      fail({"the result ", result.name, " of ", rule_.name, " matches nothing. It must be ",
            prefix_, " and one of ", names_of(to_),
            rule_.portable() ? "" : ". Name it with .returns()"});
    }
    if (!result.type.holds_tensors() ||
        result.type.required().is_list() != to_[index].type.required().is_list()) {
      fail({"the result ", result.name, " of ", rule_.name, " is ", type_text(result.type),
            ", but ", to_[index].name, " is ", type_text(to_[index].type)});
    }
    return index;
  }

  const Op& op_;
  const Op& rule_;
  std::string_view prefix_;
  Source::Kind flow_;
  const Sequence<Param>& from_;
  const Sequence<Param>& to_;
};

OPWRIGHT_COLD inline void check_vmap_rule(const Op& op, const Op& rule) {
  const std::string expected = types_text(*op.signature, /*with_views=*/false);
  const std::string found = types_text(*rule.signature, /*with_views=*/false);
  if (expected != found) {
    fail({"its vmap rule ", rule.name, " has another signature\n  expected  ", expected,
          "\n  got       ", found});
  }
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (op.arguments[i].mutated == rule.arguments[i].mutated) continue;
    fail({"only one of it and its vmap rule ", rule.name, " mutates ", op.arguments[i].name});
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
