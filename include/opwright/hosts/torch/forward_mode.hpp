// Gives an op's results their tangents, or raises.
#pragma once

#include <ATen/ops/full_like.h>
#include <ATen/ops/zeros_like.h>

#include <cstddef>
#include <limits>

#include <opwright/hosts/torch/derivative.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

// PyTorch has one level of forward mode. Nested torch.func.jvp calls each wrap their tensors.
inline constexpr uint64_t kForwardLevel = 0;

inline bool has_tangent(const at::Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(kForwardLevel).defined();
}

OPWRIGHT_COLD inline bool has_any_tangent(const IValue& value) {
  for (const at::Tensor& tensor : TensorsIn(value)) {
    if (has_tangent(tensor)) return true;
  }
  return false;
}

[[noreturn]] OPWRIGHT_COLD inline void refuse_forward_mode(const Operator& self) {
  self.fail({"forward mode needs a derivative, but it has no .jvp()"});
}

OPWRIGHT_COLD inline IValue tangent_argument(const Param& param, const IValue& value,
                                             bool optional) {
  const bool any = param.differentiable && has_any_tangent(value);
  if (!any && optional) return {};
  return map_tensors(value, [&](const at::Tensor& tensor) {
    if (any && has_tangent(tensor)) return tensor._fw_grad(kForwardLevel);
    return tensor.defined() ? at::zeros_like(tensor) : tensor;
  });
}

OPWRIGHT_COLD inline Stack call_jvp(const Operator& self, const IValue* arguments,
                                    const IValue* results) {
  const Derivative& jvp = self.op.jvp;
  for (const size_t i : self.tensors) {
    const Param& param = self.op.arguments[i];
    if (!param.differentiable || binds(jvp, Source::Kind::tangent, i)) continue;
    if (has_any_tangent(arguments[i])) self.fail({jvp.name, " takes no tangent_", param.name});
  }
  Stack stack;
  for (size_t i = 0; i < jvp.inputs.size(); ++i) {
    const Source& source = jvp.inputs[i];
    const IValue& value = referent(source, arguments, results);
    if (is_size(source)) {
      push(stack, size_of(source, value));
    } else if (source.kind == Source::Kind::tangent) {
      push(stack, tangent_argument(self.op.arguments[source.index], value,
                                   jvp.rule->arguments[i].type.is_optional()));
    } else {
      push(stack, map_tensors(value, [](const at::Tensor& tensor) {
             return has_tangent(tensor) ? tensor._fw_primal(kForwardLevel) : tensor;
           }));
    }
  }
  self.jvp.call(stack);
  return stack;
}

/// For a result that the jvp gives no tangent. Only the backward can see a hidden one. If that has
/// no forward mode either, any tangent makes it raise, where none would pass for zero.
OPWRIGHT_COLD inline void handle_missing_tangent(const Operator& self, size_t index,
                                                 const at::Tensor& tensor) {
  const Op& op = self.op;
  const Param& result = op.results[index];
  if (result.hidden && !binds(op.backward, Source::Kind::result, index)) return;
  if (!result.hidden || op.backward.rule->jvp.exists() ||
      op.backward.rule->mode == Op::Mode::composite) {
    self.fail({op.jvp.name, " gives no tangent_", result.name});
  }
  tensor._set_fw_grad(at::full_like(tensor, std::numeric_limits<double>::quiet_NaN()),
                      kForwardLevel, /*is_inplace_op=*/false);
}

OPWRIGHT_COLD inline void set_tangents(const Operator& self, const IValue* arguments,
                                       const IValue* results) {
  const Op& op = self.op;
  const Stack tangents = op.jvp.exists() ? call_jvp(self, arguments, results) : Stack();
  for (size_t i = 0; i < self.fresh.size(); ++i) {
    Tensors given;
    for (size_t output = 0; output < tangents.size(); ++output) {
      if (op.jvp.outputs[output] != i) continue;
      if (!append_counterparts(results[i], tangents[output], given)) {
        self.fail({op.jvp.name, " gives a list of another length than ", op.results[i].name});
      }
    }
    size_t position = 0;
    for (const at::Tensor& tensor : TensorsIn(results[i])) {
      const size_t at = position++;
      if (!carries_derivative(*self.fresh[i], tensor)) continue;
      if (!op.jvp.exists()) refuse_forward_mode(self);
      if (given.empty()) {
        handle_missing_tangent(self, i, tensor);
      } else if (given[at].defined()) {
        tensor._set_fw_grad(given[at], kForwardLevel, /*is_inplace_op=*/false);
      }
    }
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
