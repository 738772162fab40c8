// Gives an op's results on meta tensors, as tracing needs them.
#pragma once

#include <cstddef>
#include <string>

#include <opwright/call/refusals.hpp>
#include <opwright/hosts/torch/run/aten.hpp>

OPWRIGHT_BEGIN_DETAIL

inline void run_portable_fake(const TorchOp& self, Stack& stack) {
  const PlannedResults planned(self.op, self.arguments(stack));
  Results results;
  start_results(self.op, results);
  for (const Param& result : self.op.results) {
    planned.plan().for_each_tensor(result, [&](Slot slot) {
      const SizeVector<c10::SymInt> sizes = planned.sizes_of(slot);
      const at::ScalarType dtype = planned.dtype_of(result);
      put_result(results, slot,
                 self.op.follows_layout(result)
                     ? strided_tensor(sizes, planned.strides_of(result), dtype, at::kMeta)
                     : meta_tensor(sizes, dtype));
    });
  }
  self.finish(stack, results.data(), results.size());
}

/// For an ATen op that has a rule for each result.
inline void run_fake_rules(const TorchOp& self, Stack& stack) {
  const IValue* arguments = self.arguments(stack);
  Stack results;
  for (const Param* result : self.inner_results) {
    if (is_an_argument(*result, arguments)) {
      const IValue& argument = arguments[result->returned_argument()];
      results.push_back(self.wrapped ? placeholder_for(argument) : argument);
    } else {
      const at::Tensor& model = arguments[result->sizes_like].toTensor();
      results.emplace_back(meta_tensor(model.sym_sizes(), dtype_of_rule(*result, model)));
    }
  }
  self.finish(stack, results.data(), results.size());
}

inline void run_fake(const TorchOp& self, Stack& stack) {
  const Op& op = self.op;
  if (!op.has_fake()) C10_THROW_ERROR(NotImplementedError, refuse_to_trace(op));
  if (op.portable()) return run_portable_fake(self, stack);
  if (self.findings.fake_is_wrong)
    fail({"its fake has disagreed with its kernel, so it cannot be traced"});
  constexpr int kComparisonsAfterTracing = 8;
  self.findings.was_traced = true;
  self.findings.fake_comparisons_due = kComparisonsAfterTracing;
  const Kernel* function = op.function_for(kFakeDevice);
  if (function == nullptr && (self.inner_results.empty() || op.has_fake_rules())) {
    return run_fake_rules(self, stack);
  }
  if (function != nullptr || !self.anchored || !self.tensors.empty()) {
    const SymbolWatch symbols(self, self.arguments(stack));
    AtenCall(self, function != nullptr ? *function : op.body(), at::kMeta).run(stack);
    return symbols.check();
  }
  // The body takes no tensor, so it makes its results wherever it is told to, or on the CPU.
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    const bool is_device = op.arguments[i].type.required().is(OPWRIGHT_KIND_DEVICE);
    if (is_device) self.arguments(stack)[i] = at::Device(at::kMeta);
  }
  AtenCall(self, op.body(), at::kMeta).run(stack);
  self.map_results(stack, [](const at::Tensor& tensor) { return tensor.to(at::kMeta); });
}

OPWRIGHT_END_DETAIL
