// The public op around an inner one. PyTorch traces through it.
#pragma once

#include <ATen/ops/randint.h>

#include <cstddef>
#include <cstdint>

#include <opwright/call/plan.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The tensor from which the dispatcher is to learn about a call. That is the one with the most
/// keys, or else an empty one, on the first Device among the arguments or on the CPU.
inline at::Tensor anchor_for(const TorchOp& self, const IValue* arguments) {
  at::Tensor anchor;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (tensor.key_set().raw_repr() > anchor.key_set().raw_repr()) anchor = tensor;
  }
  if (anchor.defined()) return anchor;
  c10::Device device = at::kCPU;
  for (size_t i = self.op.arguments.size(); i-- > 0;) {
    if (arguments[i].isDevice()) device = arguments[i].toDevice();
  }
  return empty_tensor({c10::SymInt(0)}, c10::get_default_dtype_as_scalartype(), device);
}

/// The valid rows of `padded`, which is a result or its derivative. When this is traced, the count
/// becomes a symbol that the compiler knows the bounds of.
inline at::Tensor trimmed(const TorchOp& self, const Param& result, const at::Tensor& padded,
                          const at::Tensor& count) {
  TracedSizes traced;
  const int64_t counted = traced.encode(count.item().toSymInt());
  const int64_t rows = self.naming_errors([&] {
    return kept_rows(self.op, result, counted, traced.encode(padded.sym_size(0)),
                     Arithmetic(&traced));
  });
  return padded.narrow_symint(0, 0, traced.decode(rows));
}

/// Gives each Random without a seed one from the default generator of the call's device.
inline void draw_seeds(const TorchOp& self, IValue* arguments) {
  for (const Param& param : self.op.arguments) {
    if (!param.is_seed || !is_absent(arguments[param.index])) continue;
    const c10::Device device = self.naming_errors([&] { return common_device(self, arguments); });
    arguments[param.index] =
        at::randint(INT32_MIN, int64_t{INT32_MAX} + 1, {2}, at::device(device).dtype(at::kInt));
  }
}

/// `run_inner` replaces the arguments with the results of the inner op.
inline void run_wrapper(const TorchOp& self, Stack& stack, bool keep_hidden,
                        c10::function_ref<void()> run_inner) {
  const Op& op = self.op;
  IValue* arguments = self.arguments(stack);
  draw_seeds(self, arguments);
  Results results;
  for (const Param& result : op.results) {
    const bool is_argument = is_an_argument(result, arguments);
    results.push_back(is_argument ? arguments[result.returned_argument()] : IValue());
  }
  if (self.anchored)
    stack.insert(stack.end() - std::ssize(op.arguments), anchor_for(self, arguments));
  run_inner();
  for (size_t i = results.size(); i-- > 0;) {
    if (op.results[i].same_as != kNone) continue;
    if (results[i].isNone()) results[i].swap(stack.back());
    stack.pop_back();
  }

  for (size_t i = 0; i < results.size(); ++i) {
    const Param& result = op.results[i];
    if (result.hidden && !keep_hidden) continue;
    stack.emplace_back(result.cut_to == kNone ? results[i]
                                              : trimmed(self, result, results[i].toTensor(),
                                                        results[result.cut_to].toTensor()));
  }
}

/// Calls the op through the dispatcher, and leaves all the results that its function has.
inline void call_with_hidden(const TorchOp& self, Stack& stack) {
  const auto run_inner = [&] { self.inner.call(stack); };
  self.wrapped ? run_wrapper(self, stack, /*keep_hidden=*/true, run_inner) : run_inner();
}

OPWRIGHT_END_DETAIL
