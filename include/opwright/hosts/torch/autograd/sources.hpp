// Finds the values that the parameters of a backward or a jvp are bound to.
#pragma once

#include <opwright/call/derivative.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool carries_derivative(const Param& param, const at::Tensor& tensor) {
  return param.differentiable && tensor.defined() &&
         (tensor.is_floating_point() || tensor.is_complex());
}

/// The argument or result that a source refers to. An op with a derivative returns no argument, so
/// the inner op has all of its results.
inline const IValue& referent(const Source& source, const IValue* arguments,
                              const IValue* results) {
  return (source.is_of_result ? results : arguments)[source.index];
}

/// With no tensor in `value`, it is the default of the rule's `out_dtype`, or else None.
inline IValue dtype_of(const Op& rule, const IValue& value) {
  for (const at::Tensor& tensor : TensorsIn(value)) {
    if (tensor.defined()) return tensor.scalar_type();
  }
  if (rule.out_dtype == kNone) return {};
  const Param& param = rule.arguments[rule.out_dtype];
  return default_value(*param.default_value, param.type);
}

/// What a rule gets for a source that is a size, the shape or the dtype of `value`.
inline IValue property_of(const TorchOp& self, const Derivative& derivative, const Source& source,
                          const IValue& value) {
  if (source.kind == Source::Kind::dtype) return dtype_of(*derivative.rule, value);
  if (is_absent(value)) return {};
  const at::Tensor& tensor = value.toTensor();
  if (source.kind == Source::Kind::shape) {
    const c10::SymIntArrayRef sizes = tensor.sym_sizes();
    return list_of(c10::IntType::get(), Stack(sizes.begin(), sizes.end()));
  }
  self.naming_errors([&] { check_rank(self.op, derivative, source, tensor.dim()); });
  return tensor.sym_size(source.dimension);
}

OPWRIGHT_END_DETAIL
