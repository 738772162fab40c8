// The public op around an inner one. PyTorch traces through it.
#pragma once

#include <ATen/ops/empty.h>

#include <cstddef>
#include <utility>

#include <opwright/hosts/torch/operator.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// An empty tensor on the device that the first Device argument names, or on the CPU.
OPWRIGHT_COLD inline at::Tensor make_anchor(const Operator& self, const IValue* arguments) {
  c10::Device device = at::kCPU;
  for (size_t i = self.op.arguments.size(); i-- > 0;) {
    if (arguments[i].isDevice()) device = arguments[i].toDevice();
  }
  return at::empty({0}, at::TensorOptions(device));
}

/// When this is traced, the count becomes a symbol that the compiler knows the bounds of.
OPWRIGHT_COLD inline at::Tensor trimmed(const Operator& self, const Param& result,
                                        const at::Tensor& padded, const at::Tensor& count) {
  const c10::SymInt rows = count.item().toSymInt();
  if (!rows.sym_ge(0).expect_true(__FILE__, __LINE__) ||
      !rows.sym_le(padded.sym_size(0)).expect_true(__FILE__, __LINE__)) {
    self.fail({self.op.results[result.cut_to].name, " is ", rows.expect_int(), ", but ",
               result.name, " has ", padded.size(0), " rows"});
  }
  return padded.narrow_symint(0, 0, rows);
}

inline void run_wrapper(const Operator& self, Stack& stack, bool keep_hidden) {
  const Op& op = self.op;
  IValue* arguments = self.arguments(stack);
  c10::SmallVector<IValue, 4> results(op.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (op.results[i].same_as != kNone) results[i] = arguments[op.results[i].same_as];
  }
  if (self.anchored) {
    stack.insert(stack.begin() + (arguments - stack.data()), make_anchor(self, arguments));
  }
  self.inner.call(stack);
  for (size_t i = results.size(); i-- > 0;) {
    if (op.results[i].same_as != kNone) continue;
    results[i] = std::move(stack.back());
    stack.pop_back();
  }

  for (size_t i = 0; i < results.size(); ++i) {
    const Param& result = op.results[i];
    if (result.hidden && !keep_hidden) continue;
    stack.push_back(result.cut_to == kNone ? results[i]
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
