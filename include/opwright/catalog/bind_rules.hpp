// Binds a backward, a jvp or a vmap rule to its op, by name.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/op.hpp>
#include <opwright/catalog/read_kernels.hpp>

OPWRIGHT_BEGIN_DETAIL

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

  void bind(Derivative& derivative) const {
    if (rule_.mutates()) fail({rule_.name, " is a derivative, so it cannot mutate"});
    derivative.rule = &rule_;
    if (rule_.is_derived()) return bind_by_position(derivative);
    for (const Param& result : rule_.results) {
      if (result.needed_by != kNone) target(result);  // Its own name is the one to mend.
    }
    for (const Param& argument : rule_.arguments) derivative.inputs.push_back(source(argument));
    for (const Param& result : rule_.results) {
      if (!result.hidden) derivative.outputs.push_back(target(result));
    }
    for (const Param& argument : rule_.arguments) {
      const size_t count = count_of(derivative.inputs[argument.index]);
      if (count != kNone && !needs_all_rows(derivative, argument, count)) {
        derivative.inputs[argument.index].cut_to = count;
      }
    }
  }

 private:
  /// A derived rule takes all arguments, and then the result's gradient or each tensor's tangent.
  void bind_by_position(Derivative& derivative) const {
    const bool is_backward = flow_ == Source::Kind::gradient;
    for (const Param& argument : op_.arguments) {
      derivative.inputs.push_back({Source::Kind::argument, argument.index});
    }
    for (const Param& param : from_) {
      if (param.type.holds_tensors()) derivative.inputs.push_back({flow_, param.index});
    }
    for (const Param& param : to_) {
      if (param.type.holds_tensors()) derivative.outputs.push_back(param.index);
    }
    for (const Param& result : rule_.results) {
      if (result.needed_by == kNone || result.index >= derivative.outputs.size()) continue;
      derivative.inputs.push_back({Source::Kind::need, derivative.outputs[result.index]});
    }
    if (is_backward != (rule_.elementwise == Op::Elementwise::backward) ||
        derivative.inputs.size() != rule_.arguments.size() || !op_.is_elementwise()) {
      fail({rule_.name, " is derived from a formula, and serves only that"});
    }
  }

  size_t find_prefixed(const std::vector<Param>& params, std::string_view name) const {
    if (!name.starts_with(prefix_)) return kNone;
    const size_t index = find_param(params, name.substr(prefix_.size()));
    return index != kNone && params[index].type.holds_tensors() ? index : kNone;
  }

  /// A tensor that is always there and has the dimension `name`.
  Source find_dimension(std::string_view name) const {
    const size_t symbol = op_.symbols.find(name);
    const bool is_dimension = symbol != kNone && op_.symbols[symbol].argument == kNone;
    for (const auto kind : {Source::Kind::argument_size, Source::Kind::result_size}) {
      const auto& params = kind == Source::Kind::argument_size ? op_.arguments : op_.results;
      for (size_t i = 0; is_dimension && i < params.size(); ++i) {
        const std::vector<Term>& terms = params[i].shape.dimensions;
        const bool has_it = params[i].type.wrappers == 0 && !params[i].broadcasts;
        for (size_t d = 0; d < terms.size() && has_it; ++d) {
          const bool is_cut = d == 0 && params[i].cut_to != kNone;
          if (terms[d].symbol == symbol && !is_cut) return {kind, i, terms.size() - d};
        }
      }
    }
    return {Source::Kind::argument_size, kNone};
  }

  /// What a rule is told about its own results: their dtype, and which are needed.
  std::optional<Source> source_about_results(const Param& param) const {
    if (param.index == rule_.out_dtype) {
      const bool is_backward = flow_ == Source::Kind::gradient;
      return Source{is_backward ? Source::Kind::argument_dtype : Source::Kind::result_dtype,
                    target(rule_.results[rule_.chosen_result])};
    }
    constexpr std::string_view kNeeds = "needs_";
    const bool can_ask = param.type.is(OPWRIGHT_KIND_BOOLEAN) && param.name.starts_with(kNeeds);
    if (!can_ask || find_param(op_.arguments, param.name) != kNone) return std::nullopt;
    const size_t index = find_prefixed(to_, std::string_view(param.name).substr(kNeeds.size()));
    return index != kNone ? std::optional(Source{Source::Kind::need, index}) : std::nullopt;
  }

  Source source(const Param& param) const {
    if (const std::optional<Source> found = source_about_results(param)) return *found;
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
    if (param.is_seed != (found == &argument && op_.arguments[found->index].is_seed)) {
      fail({"the parameter ", name, " is a Random in only one of it and ", rule_.name});
    }
    if (found == &argument) check_type(param, op_.arguments[found->index].type);
    if (found == &result) check_type(param, op_.results[found->index].type);
    if (found == &derivative) check_type(param, from_[found->index].type);
    return *found;
  }

  void check_type(const Param& param, TypeCode given) const {
    if (param.type.matches(given) || param.type.required().matches(given)) return;
    fail({"the parameter ", param.name, " of ", rule_.name, " is ", type_text(param.type),
          ", but it receives ", type_text(given)});
  }

  static size_t only_differentiable(const std::vector<Param>& params) {
    size_t found = kNone;
    for (const Param& param : params) {
      if (!param.type.holds_tensors() || !param.differentiable) continue;
      if (found != kNone) return kNone;
      found = param.index;
    }
    return found;
  }

  size_t target(const Param& result) const {
    size_t index = find_prefixed(to_, result.name);
    // A formula's result has no name of its own.
    if (index == kNone && rule_.is_elementwise()) index = only_differentiable(to_);
    if (index == kNone) {
      fail({"the result ", result.name, " of ", rule_.name, " matches nothing. It must be ",
            prefix_, " and one of ", names_of(to_),
            rule_.portable() && !rule_.is_elementwise() ? "" : ". Name it with .returns()"});
    }
    if (!result.type.holds_tensors() ||
        result.type.required().is_list() != to_[index].type.required().is_list()) {
      fail({"the result ", result.name, " of ", rule_.name, " is ", type_text(result.type),
            ", but ", to_[index].name, " is ", type_text(to_[index].type)});
    }
    return index;
  }

  /// The result that counts the valid rows of what a source refers to, or kNone.
  size_t count_of(const Source& source) const {
    return source.is_of_result() && source.is_whole() ? op_.results[source.index].cut_to : kNone;
  }

  /// Whether the rule was written for the rows of a trimmed result that were allocated, and not for
  /// those that `count` keeps. Its shape text then ties them to a size that is not trimmed. An ATen
  /// rule has no shape text, and shows it by taking the count.
  bool needs_all_rows(const Derivative& derivative, const Param& param, size_t count) const {
    if (!rule_.portable()) return derivative.takes(Source::Kind::result, count);
    if (param.shape.has_ellipsis) return true;
    if (param.shape.dimensions.empty()) return false;  // Each call will refuse its rank.
    const size_t rows = param.shape.dimensions[0].symbol;
    if (rows == kNone || rule_.symbols[rows].argument != kNone) return true;
    if (rule_.symbols.is_in_a_formula(rows)) return true;

    const auto ties_rows = [&](const Param& other, bool is_cut) {
      const std::vector<Term>& terms = other.shape.dimensions;
      for (size_t d = is_cut ? 1 : 0; d < terms.size(); ++d) {
        if (terms[d].symbol == rows) return true;
      }
      return false;
    };
    for (const Param& other : rule_.arguments) {
      if (ties_rows(other, count_of(derivative.inputs[other.index]) == count)) return true;
    }
    for (const Param& other : rule_.results) {
      if (!other.hidden && ties_rows(other, to_[target(other)].cut_to == count)) return true;
    }
    return false;
  }

  const Op& op_;
  const Op& rule_;
  std::string_view prefix_;
  Source::Kind flow_;
  const std::vector<Param>& from_;
  const std::vector<Param>& to_;
};

inline void check_vmap_rule(const Op& op, const Op& rule) {
  const std::string expected = types_text(*op.signature, /*with_views=*/false);
  const std::string found = types_text(*rule.signature, /*with_views=*/false);
  if (expected != found) {
    fail({"its vmap rule ", rule.name, " has another signature\n  expected  ", expected,
          "\n  got       ", found});
  }
  if (op.out_dtype != rule.out_dtype) {
    fail({"only one of it and its vmap rule ", rule.name, " has an out_dtype"});
  }
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (op.arguments[i].mutated == rule.arguments[i].mutated) continue;
    fail({"only one of it and its vmap rule ", rule.name, " mutates ", op.arguments[i].name});
  }
}

OPWRIGHT_END_DETAIL
