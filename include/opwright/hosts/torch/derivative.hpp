// What backward and forward mode have in common.
#pragma once

#include <cstddef>
#include <string>

#include <opwright/hosts/torch/operator.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

OPWRIGHT_GLUE inline bool carries_derivative(const Param& param, const at::Tensor& tensor) {
  return param.differentiable && tensor.defined() &&
         (tensor.is_floating_point() || tensor.is_complex());
}

/// Whether a parameter of the derivative is bound to this.
inline bool binds(const Derivative& derivative, Source::Kind kind, size_t index) {
  for (const Source& source : derivative.inputs) {
    if (source.kind == kind && source.index == index) return true;
  }
  return false;
}

/// Whether the derivative has a result for this argument (backward) or result (jvp).
inline bool gives(const Derivative& derivative, size_t index) {
  for (const size_t output : derivative.outputs) {
    if (output == index) return true;
  }
  return false;
}

inline bool is_size(const Source& source) {
  return source.kind == Source::Kind::argument_size || source.kind == Source::Kind::result_size;
}

/// The argument or result that a source refers to. An op with a derivative mutates nothing, so the
/// inner op returns all of its results.
inline const IValue& referent(const Source& source, const IValue* arguments,
                              const IValue* results) {
  const bool is_result = source.kind == Source::Kind::result ||
                         source.kind == Source::Kind::gradient ||
                         source.kind == Source::Kind::result_size;
  return (is_result ? results : arguments)[source.index];
}

OPWRIGHT_GLUE inline IValue size_of(const Source& source, const IValue& tensor) {
  return tensor.toTensor().sym_size(-static_cast<int64_t>(source.from_end));
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
