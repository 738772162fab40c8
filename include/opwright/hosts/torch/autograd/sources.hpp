// Finds the values that the parameters of a backward or a jvp are bound to.
#pragma once

#include <opwright/call/derivative.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool carries_derivative(const Param& param, const at::Tensor& tensor) {
  return param.differentiable && tensor.defined() &&
         (tensor.is_floating_point() || tensor.is_complex());
}

/// The argument or result that a source refers to. An op with a derivative mutates nothing, so the
/// inner op returns all of its results.
inline const IValue& referent(const Source& source, const IValue* arguments,
                              const IValue* results) {
  return (source.is_of_result() ? results : arguments)[source.index];
}

/// For the `out_dtype` of `rule`. With no tensor in `value`, it is the default.
inline IValue dtype_of(const Op& rule, const IValue& value) {
  for (const at::Tensor& tensor : TensorsIn(value)) {
    if (tensor.defined()) return tensor.scalar_type();
  }
  const Param& param = rule.arguments[rule.out_dtype];
  return default_value(*param.default_value, param.type);
}

/// What a rule gets for a source that is the size or the dtype of `value`.
inline IValue property_of(const Op& rule, const Source& source, const IValue& value) {
  if (source.is_dtype()) return dtype_of(rule, value);
  return value.toTensor().sym_size(-static_cast<int64_t>(source.from_end));
}

OPWRIGHT_END_DETAIL
