// Checks that the parts of a definition fit together.
#pragma once

#include <cstddef>

#include <opwright/catalog/op.hpp>

OPWRIGHT_BEGIN_DETAIL

inline void require_aten(const Op& op, const char* call, const char* instead) {
  if (op.portable()) fail({call, " is for ATen ops. In a portable kernel, ", instead});
}

/// Whether every call gives the symbol a value before any formula runs.
inline bool is_given(const Op& op, size_t symbol) {
  if (op.symbols[symbol].argument != kNone) return true;
  for (const Param& argument : op.arguments) {
    for (const Term& term : argument.shape.dimensions) {
      if (term.symbol == symbol && !argument.type.is_optional()) return true;
    }
  }
  return false;
}

/// Checks that the shapes of the results follow from those of the arguments.
inline void check_shapes(const Op& op) {
  constexpr const char* kUnknown =
      " is not known: no required input has that dimension, and no integer argument that name";
  for (size_t i = 0; i < op.symbols.size(); ++i) {
    for (const Term& term : op.symbols[i].formula) {
      if (term.symbol == kNone || is_given(op, term.symbol)) continue;
      fail({"in the shape function, ", op.symbols[term.symbol].name, kUnknown});
    }
  }
  bool batch_is_given = false;
  for (const Param& argument : op.arguments) {
    batch_is_given =
        batch_is_given || (argument.shape.has_ellipsis && !argument.type.is_optional());
  }
  for (const Param& result : op.results) {
    if (result.shape.has_ellipsis && !batch_is_given) {
      fail({result.name, " has \"...\", but no required input has"});
    }
    for (const Term& term : result.shape.dimensions) {
      if (term.symbol == kNone || is_given(op, term.symbol)) continue;
      const Symbol& symbol = op.symbols[term.symbol];
      if (!symbol.formula.empty()) continue;
      fail({"in the shape of ", result.name, ", ", symbol.name, kUnknown,
            ". Compute it with .shape()"});
    }
  }
}

/// Other kernels neither broadcast nor follow a layout, so the two kinds do not mix.
inline void check_elementwise(const Op& op) {
  bool is_mixed = op.is_elementwise() && op.metal != nullptr;
  for (const Kernel& kernel : op.kernels) {
    const bool is_formula = kernel.portable() != nullptr && !op.results.empty() &&
                            kernel.has(op.results[0], OPWRIGHT_PARAM_ELEMENTWISE);
    is_mixed = is_mixed || is_formula != op.is_elementwise();
  }
  if (is_mixed) fail({"either all of its kernels come from OPWRIGHT_ELEMENTWISE, or none does"});
}

inline void check_combinations(const Op& op) {
  const bool has_derivative = op.backward.exists() || op.jvp.exists();
  if (has_derivative && op.mutates()) fail({"an op that mutates takes no .backward() or .jvp()"});

  size_t fresh = 0;
  size_t with_rule = 0;
  bool reshaped = false;
  for (const Param& result : op.results) {
    fresh += result.same_as == kNone ? 1 : 0;
    with_rule += result.fake_like != kNone ? 1 : 0;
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
      (has_derivative || !op.vmap.empty() || op.kernels.size() > 1 || with_rule != 0 || reshaped ||
       op.side_effects)) {
    fail(
        {"PyTorch sees only the ops inside a .composite() body, so it takes no other kernel, fake, "
         "rule, hidden result or side effect. Use .any_device() instead"});
  }
}

OPWRIGHT_END_DETAIL
