// Gives an op's results their tangents, or raises.
#pragma once

#include <ATen/ops/full_like.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cstddef>
#include <limits>

#include <opwright/hosts/torch/autograd/sources.hpp>
#include <opwright/hosts/torch/compat/autograd.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool has_tangent(const at::Tensor& tensor) {
  return tensor.defined() && tangent_of(tensor).defined();
}

inline IValue jvp_argument(const TorchOp& self, const Source& source, Flowing flowing,
                           const IValue* arguments, const IValue* results) {
  if (source.kind == Source::Kind::none) return {};
  if (source.kind == Source::Kind::need) return true;
  if (source.is_optional && !flowing[source.index]) return {};
  const IValue& value = referent(source, arguments, results);
  if (!source.is_whole()) return property_of(self, self.op.jvp, source, value);
  return map_tensors(value, [&](const at::Tensor& tensor) {
    if (source.kind == Source::Kind::flow) {
      if (flowing[source.index] && has_tangent(tensor)) return tangent_of(tensor);
      return tensor.defined() ? at::zeros_like(tensor) : tensor;
    }
    at::Tensor primal = has_tangent(tensor) ? without_tangent(tensor) : tensor;
    if (source.cut_to == kNone) return primal;
    return trimmed(self, self.op.results[source.index], primal, results[source.cut_to].toTensor());
  });
}

inline Stack call_jvp(const TorchOp& self, const IValue* arguments, const IValue* results) {
  const Op& op = self.op;
  const Buffer<bool> flowing(op.arguments.size(), [&](size_t i) {
    return op.arguments[i].differentiable &&
           std::ranges::any_of(TensorsIn(arguments[i]), has_tangent);
  });
  self.naming_errors([&] { check_tangents(op, flowing); });
  Stack stack;
  for (const Source& source : op.jvp.inputs) {
    stack.push_back(jvp_argument(self, source, flowing, arguments, results));
  }
  self.jvp.call(stack);
  return stack;
}

/// A jvp may give only the valid rows of a trimmed result, which here still has all.
inline at::Tensor padded_tangent(const at::Tensor& tangent, const at::Tensor& result,
                                 const at::Tensor& count) {
  if (tangent.sym_size(0) == result.sym_size(0)) return tangent;
  return at::zeros_like(result).slice_scatter_symint(tangent, 0, 0, count.item().toSymInt());
}

inline void set_tangents(const TorchOp& self, const IValue* arguments, const IValue* results) {
  const Op& op = self.op;
  const Stack tangents = op.jvp.exists() ? call_jvp(self, arguments, results) : Stack();
  for (size_t i = 0; i < self.inner_results.size(); ++i) {
    const Param& result = *self.inner_results[i];
    Tensors given;
    for (size_t output = 0; output < tangents.size(); ++output) {
      if (op.jvp.outputs[output] != i) continue;
      if (!append_counterparts(results[i], tangents[output], given)) {
        self.fail({op.jvp.name, " gives a list of another length than ", result.name});
      }
    }
    size_t next = 0;
    for (const at::Tensor& tensor : TensorsIn(results[i])) {
      const size_t at = next++;
      if (!carries_derivative(result, tensor)) continue;
      const Tangent kind = self.naming_errors([&] { return plan_tangent(op, result); });
      if (kind == Tangent::poisoned) {
        set_tangent(tensor, at::full_like(tensor, std::numeric_limits<double>::quiet_NaN()));
      } else if (kind == Tangent::repeated && given[at].defined()) {
        set_tangent(tensor, given[at].expand_as(tensor));
      } else if (kind == Tangent::computed && given[at].defined()) {
        set_tangent(tensor,
                    result.cut_to == kNone
                        ? given[at]
                        : padded_tangent(given[at], tensor, results[result.cut_to].toTensor()));
      }
    }
  }
}

OPWRIGHT_END_DETAIL
