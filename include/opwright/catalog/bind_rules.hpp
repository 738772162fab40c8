// Binds a backward, a jvp or a vmap rule to its op, by name.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/binding.hpp>
#include <opwright/catalog/op.hpp>
#include <opwright/catalog/read_kernels.hpp>

OPWRIGHT_BEGIN_DETAIL

class DerivativeBinder {
 public:
  /// Gradients flow from `op`'s results to its arguments, and tangents the other way.
  DerivativeBinder(const Op& op, const Op& rule, bool is_backward)
      : op_(op),
        rule_(rule),
        bindings_((is_backward ? op.backward : op.jvp).bindings),
        prefix_(is_backward ? "grad_" : "tangent_"),
        is_backward_(is_backward),
        from_(is_backward ? op.results : op.arguments),
        to_(is_backward ? op.arguments : op.results) {}

  void bind(Derivative& derivative) const {
    check_bindings();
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
  static constexpr std::string_view kLeftOut = "None";

  Source flow_of(size_t index) const { return {Source::Kind::flow, is_backward_, index}; }
  Source need_of(size_t index) const { return {Source::Kind::need, !is_backward_, index}; }

  void check_bindings() const {
    for (const opwright_option* binding : bindings_) {
      const std::string_view name = view(binding->key);
      if (find_param(rule_.arguments, name) == kNone && find_param(rule_.results, name) == kNone) {
        fail({"bind(\"", name, "\") names no parameter of ", rule_.name, names_of(rule_.arguments),
              " -> ", names_of(rule_.results)});
      }
      if (binding_of(name) != binding) fail({"bind(\"", name, "\") is given twice"});
    }
    for (const Param& argument : rule_.arguments) {
      if (!argument.mutated || meaning_of(argument).name == kLeftOut) continue;
      fail({rule_.name, " is a derivative, so it cannot mutate ", argument.name,
            argument.type.is_optional() ? ". Bind it to \"None\"" : ""});
    }
  }

  const opwright_option* binding_of(std::string_view name) const {
    for (const opwright_option* binding : bindings_) {
      if (view(binding->key) == name) return binding;
    }
    return nullptr;
  }

  /// Its own name, unless a `bind` gives another meaning.
  Meaning meaning_of(const Param& param) const {
    const opwright_option* binding = binding_of(param.name);
    if (binding == nullptr) return {param.name};
    if (const std::optional<Meaning> meaning = read_meaning(view(binding->value))) return *meaning;
    fail({param.name, " is bound to \"", binding->value,
          R"x(", which is not like "x", "x.size(2)", "x.shape", "x.dtype" or "None")x"});
  }

  /// How messages call a parameter or result of the rule.
  std::string text_of(const Param& param) const {
    const opwright_option* binding = binding_of(param.name);
    if (binding == nullptr) return concat({param.name, " of ", rule_.name});
    return concat({param.name, " of ", rule_.name, ", bound to ", binding->value, ","});
  }

  /// A derived rule takes all arguments, and then each result's gradient or each tensor's tangent.
  void bind_by_position(Derivative& derivative) const {
    for (const Param& argument : op_.arguments) {
      derivative.inputs.push_back({Source::Kind::value, false, argument.index});
    }
    for (const Param& param : from_) {
      if (param.type.holds_tensors() && !param.is_discrete)
        derivative.inputs.push_back(flow_of(param.index));
    }
    for (const Param& param : to_) {
      if (param.type.holds_tensors() && !param.is_discrete)
        derivative.outputs.push_back(param.index);
    }
    for (const Param& result : rule_.results) {
      if (result.needed_by == kNone || result.index >= derivative.outputs.size()) continue;
      derivative.inputs.push_back(need_of(derivative.outputs[result.index]));
    }
    if (is_backward_ != (rule_.formula == Op::Formula::backward) ||
        derivative.inputs.size() != rule_.arguments.size() || !op_.is_formula()) {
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
    for (const bool is_result : {false, true}) {
      const auto& params = is_result ? op_.results : op_.arguments;
      for (size_t i = 0; is_dimension && i < params.size(); ++i) {
        const std::vector<Term>& terms = params[i].shape.dimensions;
        const bool has_it = params[i].type.wrappers == 0 && !params[i].broadcasts;
        for (size_t d = 0; d < terms.size() && has_it; ++d) {
          const bool is_cut = d == 0 && params[i].cut_to != kNone;
          if (terms[d].symbol == symbol && !is_cut)
            return {Source::Kind::size, is_result, i, -static_cast<int64_t>(terms.size() - d)};
        }
      }
    }
    return {};
  }

  /// What a rule is told about its own results: their dtype, and which are needed.
  std::optional<Source> source_about_results(const Param& param, std::string_view name) const {
    if (param.index == rule_.out_dtype) {
      return Source{Source::Kind::dtype, !is_backward_, target(rule_.results[rule_.chosen_result])};
    }
    constexpr std::string_view kNeeds = "needs_";
    const bool can_ask = param.type.is(OPWRIGHT_KIND_BOOLEAN) && name.starts_with(kNeeds);
    if (!can_ask || find_param(op_.arguments, name) != kNone) return std::nullopt;
    // An optional Out keeps its own name in that of its flag, whatever it is bound to.
    name.remove_prefix(kNeeds.size());
    const size_t result = find_param(rule_.results, name);
    const size_t index =
        find_prefixed(to_, result != kNone ? meaning_of(rule_.results[result]).name : name);
    return index != kNone ? std::optional(need_of(index)) : std::nullopt;
  }

  Source source(const Param& param) const {
    const Meaning meaning = meaning_of(param);
    if (meaning.part != Meaning::Part::whole) return property(param, meaning);
    if (meaning.name == kLeftOut && param.name != kLeftOut) {
      if (!param.type.is_optional()) fail({"the parameter ", text_of(param), " is not optional"});
      return {};
    }
    if (const auto found = source_about_results(param, meaning.name)) return *found;
    return source_called(param, meaning.name);
  }

  /// A size, the shape or the dtype of a tensor.
  Source property(const Param& param, const Meaning& meaning) const {
    using Kind = Source::Kind;
    const bool is_result = find_param(op_.arguments, meaning.name) == kNone;
    const std::vector<Param>& params = is_result ? op_.results : op_.arguments;
    const size_t index = find_param(params, meaning.name);
    if (index == kNone || !params[index].type.required().is(OPWRIGHT_KIND_TENSOR) ||
        params[index].cut_to != kNone) {
      fail({"the parameter ", text_of(param), " needs a single, untrimmed tensor among ",
            names_of(op_.arguments), " -> ", names_of(op_.results)});
    }
    const auto as = [&](TypeCode type, Kind kind) {
      check_type(param, params[index].type.is_optional() ? type.wrapped(OPWRIGHT_OPTIONAL) : type);
      return Source{kind, is_result, index, meaning.dimension};
    };
    constexpr TypeCode kSize{OPWRIGHT_KIND_INTEGER};
    if (meaning.part == Meaning::Part::size) return as(kSize, Kind::size);
    if (meaning.part == Meaning::Part::shape) {
      return as(kSize.wrapped(OPWRIGHT_LIST), Kind::shape);
    }
    return as({OPWRIGHT_KIND_DTYPE}, Kind::dtype);
  }

  Source source_called(const Param& param, std::string_view name) const {
    // A tensor `k` and a dimension `k` can share a name: the parameter's type tells them apart.
    const bool is_integer = param.type.is(OPWRIGHT_KIND_INTEGER);
    Source size = find_dimension(name);
    if (!is_integer) size.index = kNone;
    const bool wants_size = size.index != kNone;
    const Source argument{Source::Kind::value, false,
                          wants_size ? kNone : find_param(op_.arguments, name)};
    const Source result{Source::Kind::value, true,
                        wants_size ? kNone : find_param(op_.results, name)};
    Source derivative = flow_of(find_prefixed(from_, name));
    derivative.is_optional = param.type.is_optional();

    const Source* found = nullptr;
    for (const Source* candidate :
         {&argument, &result, &std::as_const(derivative), &std::as_const(size)}) {
      if (candidate->index == kNone) continue;
      if (found != nullptr) {
        fail({"the parameter ", text_of(param), " could mean two things among ",
              names_of(op_.arguments), " -> ", names_of(op_.results), ". Rename one"});
      }
      found = candidate;
    }
    if (found == nullptr) {
      fail({"the parameter ", text_of(param), " matches nothing. It can be named like an argument ",
            names_of(op_.arguments), ", a result ", names_of(op_.results),
            " or a dimension, or be ", prefix_, " and one of ", names_of(from_),
            ". Or say what it is with ow::bind"});
    }
    if (param.is_seed != (found == &argument && op_.arguments[found->index].is_seed)) {
      fail({"the parameter ", name, " is a Random in only one of it and ", rule_.name});
    }
    if (found->is_whole() && rule_.is_formula() && op_.is_per_row(op_.param_of(*found))) {
      fail({"the parameter ", text_of(param),
            " has one element for each row, which a formula would "
            "repeat along the wrong dimension. Write the derivative as an OPWRIGHT_KERNEL"});
    }
    if (found == &argument) check_type(param, op_.arguments[found->index].type);
    if (found == &result) check_type(param, op_.results[found->index].type);
    if (found == &derivative) check_type(param, from_[found->index].type);
    return *found;
  }

  void check_type(const Param& param, TypeCode given) const {
    if (param.type.matches(given) || param.type.required().matches(given)) return;
    fail({"the parameter ", text_of(param), " is ", type_text(param.type), ", but it receives ",
          type_text(given)});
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
    const Meaning meaning = meaning_of(result);
    size_t index = meaning.part == Meaning::Part::whole ? find_prefixed(to_, meaning.name) : kNone;
    // A formula's result has no name of its own.
    if (index == kNone && rule_.is_formula()) index = only_differentiable(to_);
    if (index == kNone) {
      fail({"the result ", text_of(result), " matches nothing. It must be ", prefix_,
            " and one of ", names_of(to_),
            rule_.portable() && !rule_.is_formula() ? "" : ". Name it with .returns()"});
    }
    if (to_[index].mutated) {
      fail({"the result ", text_of(result), " is for ", to_[index].name,
            ", but what an op mutates has no derivative"});
    }
    if (result.type.kind != OPWRIGHT_KIND_TENSOR || to_[index].type.is_opaque() ||
        result.type.required().is_list() != to_[index].type.required().is_list()) {
      fail({"the result ", text_of(result), " is ", type_text(result.type), ", but ",
            to_[index].name, " is ", type_text(to_[index].type)});
    }
    return index;
  }

  /// The result that counts the valid rows of what a source refers to, or kNone.
  size_t count_of(const Source& source) const {
    return source.is_of_result && source.is_whole() ? op_.results[source.index].cut_to : kNone;
  }

  /// Whether the rule was written for the rows of a trimmed result that were allocated, and not for
  /// those that `count` keeps. Its shape text then ties them to a size that is not trimmed. An ATen
  /// rule has no shape text, and shows it by taking the count.
  bool needs_all_rows(const Derivative& derivative, const Param& param, size_t count) const {
    if (!rule_.portable()) return derivative.takes_result(count);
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
  const std::vector<const opwright_option*>& bindings_;
  std::string_view prefix_;
  bool is_backward_;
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
