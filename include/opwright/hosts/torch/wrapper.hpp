// The public op around an inner one. PyTorch traces through it.
#pragma once

#include <cstddef>

#include <opwright/hosts/torch/factories.hpp>
#include <opwright/hosts/torch/operator.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Puts an empty tensor before the arguments, on the first Device among them or on the CPU.
OPWRIGHT_COLD inline void insert_anchor(const Operator& self, Stack& stack) {
  const IValue* arguments = self.arguments(stack);
  c10::Device device = at::kCPU;
  for (size_t i = self.op.arguments.size(); i-- > 0;) {
    if (arguments[i].isDevice()) device = arguments[i].toDevice();
  }
  push(stack, empty_tensor({c10::SymInt(0)}, c10::get_default_dtype_as_scalartype(), device));
  IValue* place = &stack.back();
  for (size_t i = 0; i < self.op.arguments.size(); ++i, --place) place->swap(place[-1]);
}

/// When this is traced, the count becomes a symbol that the compiler knows the bounds of.
OPWRIGHT_COLD inline at::Tensor trimmed(const Operator& self, const Param& result,
                                        const at::Tensor& padded, const at::Tensor& count) {
  // Tensor::item() gives a Scalar, whose conversions are slow to compile.
  static const c10::OperatorHandle item = find_handle("aten::item");
  Stack stack;
  push(stack, count);
  call_boxed(item, stack);
  const c10::SymInt rows = stack[0].toSymInt();
  if (!rows.sym_ge(0).expect_true(__FILE__, __LINE__) ||
      !rows.sym_le(padded.sym_size(0)).expect_true(__FILE__, __LINE__)) {
    self.fail({wrong_count_text(self.op, result, concrete_integer(stack[0]), padded.size(0))});
  }
  return padded.narrow_symint(0, 0, rows);
}

OPWRIGHT_GLUE inline void run_wrapper(const Operator& self, Stack& stack, bool keep_hidden) {
  const Op& op = self.op;
  const IValue* arguments = self.arguments(stack);
  Results results;
  for (const Param& result : op.results) {
    results.push_back(result.same_as != kNone ? arguments[result.same_as] : IValue());
  }
  if (self.anchored) insert_anchor(self, stack);
  self.inner.call(stack);
  for (size_t i = results.size(); i-- > 0;) {
    if (op.results[i].same_as != kNone) continue;
    results[i].swap(stack.back());
    stack.pop_back();
  }

  for (size_t i = 0; i < results.size(); ++i) {
    const Param& result = op.results[i];
    if (result.hidden && !keep_hidden) continue;
    push(stack, result.cut_to == kNone ? results[i]
                                       : trimmed(self, result, results[i].toTensor(),
                                                 results[result.cut_to].toTensor()));
  }
}

/// Calls the op through the dispatcher, and leaves all the results that its function has.
inline void call_with_hidden(const Operator& self, Stack& stack) {
  if (self.wrapped) return run_wrapper(self, stack, /*keep_hidden=*/true);
  self.inner.call(stack);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
