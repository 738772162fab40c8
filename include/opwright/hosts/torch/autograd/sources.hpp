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

inline IValue size_of(const Source& source, const IValue& tensor) {
  return tensor.toTensor().sym_size(-static_cast<int64_t>(source.from_end));
}

OPWRIGHT_END_DETAIL
