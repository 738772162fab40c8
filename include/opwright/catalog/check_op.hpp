// Checks that the parts of a definition fit together.
#pragma once

#include <cstddef>
#include <vector>

#include <opwright/catalog/op.hpp>
#include <opwright/catalog/read_params.hpp>

OPWRIGHT_BEGIN_DETAIL

inline void require_aten(const Op& op, const char* call, const char* instead) {
  if (op.portable()) fail({call, " is for ATen ops. In a portable kernel, ", instead});
}

/// The sizes that every call gives, or that follow from those.
class GivenSizes {
 public:
  /// With `lists`, these are the sizes at one position of the lists.
  GivenSizes(const Op& op, bool lists) : symbols_(op.symbols), given_(op.symbols.size()) {
    for (size_t i = 0; i < given_.size(); ++i) given_[i] = op.symbols[i].argument != kNone;
    for (const Param& argument : op.arguments) {
      if (argument.type.is_optional() || (argument.is_tensor_list() && !lists)) continue;
      has_batch_ = has_batch_ || argument.shape.has_ellipsis;
      for (const Term& term : argument.shape.dimensions) {
        if (term.symbol != kNone) given_[term.symbol] = true;
      }
    }
    // Each round gives one more, unless all are found.
    for (size_t round = 0; round < given_.size(); ++round) {
      for (size_t i = 0; i < given_.size(); ++i) derive(i);
    }
  }

  bool has_batch() const { return has_batch_; }

  bool has_all(Postfix terms) const {
    return count_unknowns(terms, [&](size_t i) { return given_[i]; }) == 0;
  }

  /// Throws unless the symbols in `terms` are given.
  void require(Postfix terms, Pieces where, const char* advice = "") const {
    for (const Term& term : terms) {
      if (term.symbol == kNone || given_[term.symbol]) continue;
      const Symbol& symbol = symbols_[term.symbol];
      if (symbol.is_arithmetic()) require(symbol.formula, where, advice);
      fail({concat(where), ", ", symbol.name,
            " is not known: no required input has that dimension, ",
            "and no integer argument that name", advice});
    }
  }

 private:
  void derive(size_t index) {
    const Symbol& symbol = symbols_[index];
    if (symbol.formula.empty()) return;
    const size_t unknowns = count_unknowns(symbol.formula, [&](size_t i) { return given_[i]; });
    if (unknowns == 0) given_[index] = true;
    if (unknowns != 1 || !given_[index] || !symbol.is_arithmetic()) return;
    for (const Term& term : symbol.formula) {
      if (term.symbol != kNone) given_[term.symbol] = true;
    }
  }

  const Symbols& symbols_;
  std::vector<bool> given_;
  bool has_batch_ = false;
};

/// Whether an input has the symbol, even an optional one.
inline bool is_in_an_input(const Op& op, size_t symbol) {
  for (const Param& argument : op.arguments) {
    for (const Term& term : argument.shape.dimensions) {
      if (term.symbol == symbol) return true;
    }
  }
  return false;
}

/// Checks that the shapes of the results follow from those of the arguments.
inline void check_shapes(const Op& op) {
  const GivenSizes shared(op, /*lists=*/false);
  const GivenSizes of_an_item(op, /*lists=*/true);
  for (size_t i = 0; i < op.symbols.size(); ++i) {
    if (op.symbols[i].is_arithmetic()) continue;
    of_an_item.require(op.symbols[i].formula, {"in the shape function"});
  }
  for (const Requirement& requirement : op.symbols.requirements()) {
    for (const Term& term : requirement.formula) {
      if (is_in_an_input(op, term.symbol)) continue;
      of_an_item.require({&term, 1}, {"in the shape function"});
    }
  }
  for (const Param& result : op.results) {
    const GivenSizes& given = result.is_tensor_list() ? of_an_item : shared;
    if (result.shape.has_ellipsis && !given.has_batch()) {
      fail({result.name, " has \"...\", but no required input has"});
    }
    given.require(result.shape.dimensions, {"in the shape of ", result.name},
                  of_an_item.has_all(result.shape.dimensions)
                      ? ". Each tensor of a list has its own"
                      : ". Compute it with .shape()");
  }
}

inline void check_lists(const Op& op) {
  for (const std::vector<Param>* params : {&op.arguments, &op.results}) {
    for (const Param& param : *params) {
      if (!op.portable() || !param.is_tensor_list()) continue;
      if (op.first_list == kNone) fail({param.name, " needs a list of inputs to give its length"});
      if (param.broadcasts || param.layout_like != kNone) {
        fail({param.name, " is a list, so it can neither broadcast nor take an input's layout"});
      }
    }
  }
}

/// An ATen function or a shader can stand in only for a kernel on plain, contiguous tensors.
inline void check_foreign_kernels(const Op& op) {
  bool has_function = false;
  for (const Kernel& kernel : op.kernels) has_function = has_function || !kernel.portable();
  if (!op.portable() || (!has_function && op.metal == nullptr)) return;
  const char* obstacle = op.first_list != kNone  ? "a list of tensors"
                         : op.draws()            ? "a Random"
                         : op.out_dtype != kNone ? "an out_dtype"
                                                 : nullptr;
  for (const Param& result : op.results) {
    if (result.needed_by != kNone) obstacle = "an optional Out";
    if (result.layout_like != kNone) obstacle = "a strided Out";
  }
  if (obstacle == nullptr) return;
  fail({"it has ", obstacle, ", so ", has_function ? "an ATen function" : "Metal source",
        " cannot be its kernel"});
}

/// Other kernels neither broadcast nor follow a layout, so the two kinds do not mix.
inline void check_formula(const Op& op) {
  bool is_mixed = op.is_formula() && op.metal != nullptr;
  for (const Kernel& kernel : op.kernels) {
    const bool is_formula = kernel.portable() != nullptr && !op.results.empty() &&
                            kernel.has(op.results[0], OPWRIGHT_PARAM_ELEMENTWISE);
    is_mixed = is_mixed || is_formula != op.is_formula();
  }
  if (is_mixed) fail({"either all of its kernels are formulas, or none is"});
}

/// Derivatives are those of the results, so what else the op writes must be only state.
inline void check_state(const Op& op) {
  if (!op.has_derivative() || !op.mutates()) return;
  if (op.results.empty()) fail({"an op that only mutates takes no .backward() or .jvp()"});
  for (const Param& result : op.results) {
    if (result.same_as == kNone) continue;
    fail({"an op that returns what it mutates takes no .backward() or .jvp()"});
  }
}

/// Checks the options that are there for existing functions.
inline void check_adoption(const Op& op, const Options& options) {
  if (find_option(options, OPWRIGHT_OPTION_RUNS_ON) != nullptr) {
    if (op.mode != Op::Mode::kernels) {
      fail({".runs_on() names back ends, but .any_device() and .composite() mean all of them"});
    }
    if (op.cpu_fallback && op.function_for(kCpu.name) == nullptr) {
      fail({".cpu_fallback() needs a CPU kernel"});
    }
  }
  if (op.as_is && op.cpu_fallback) fail({".cpu_fallback() copies, and .as_is() never does"});
  for (const Param& result : op.results) {
    if (op.as_is && result.hidden) fail({".as_is() cannot hide the result ", result.name});
  }
  if (op.as_is || op.mode == Op::Mode::composite) return;
  for (const std::vector<Param>* params : {&op.arguments, &op.results}) {
    for (const Param& param : *params) {
      if (!param.has_alias_mark || param.mutated) continue;
      fail(
          {"the alias annotation of ", param.name,
           " makes it a view op, and compilers cannot trace such a kernel. Say .composite() if its "
           "body only calls other ops, or say .as_is(), or remove the annotations to get a copy"});
    }
  }
}

inline void check_combinations(const Op& op) {
  size_t fresh = 0;
  size_t with_rule = 0;
  bool reshaped = false;
  for (const Param& result : op.results) {
    fresh += result.same_as == kNone ? 1 : 0;
    with_rule += result.sizes_like != kNone ? 1 : 0;
    reshaped = reshaped || result.hidden;
    if (result.cut_to == kNone) continue;
    for (const Kernel& kernel : op.kernels) {
      if (kernel.portable() == nullptr) continue;
      if (kernel.dtype(op.results[result.cut_to]) == OPWRIGHT_INT64) continue;
      fail({op.results[result.cut_to].name, " counts rows, so it must be Out<int64_t, \"\">"});
    }
  }
  if (with_rule != 0 && with_rule != fresh) {
    fail({".fake() has ", with_rule, " rules for ", fresh, " results"});
  }
  if (op.metal != nullptr && !op.portable()) {
    fail({"Metal source needs shape text, so the op must be defined from a portable kernel"});
  }
  for (const Kernel& kernel : op.kernels) {
    if (kernel.device == kMps.name && op.metal != nullptr) fail({"it has two kernels for MPS"});
    if (kernel.device != kFakeDevice) continue;
    require_aten(op, ".fake", "the shape text is the fake");
    if (with_rule != 0) fail({"it has two fakes: a function and a rule"});
  }
  if (op.mode == Op::Mode::composite &&
      (op.has_derivative() || !op.vmap.empty() || op.kernels.size() > 1 || with_rule != 0 ||
       reshaped || op.side_effects)) {
    fail(
        {"PyTorch sees only the ops inside a .composite() body, so it takes no other kernel, fake, "
         "rule, hidden result or side effect. Use .any_device() instead"});
  }
}

OPWRIGHT_END_DETAIL
