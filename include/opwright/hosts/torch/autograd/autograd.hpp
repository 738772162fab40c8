// The Autograd and ADInplaceOrView kernels of every op.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include <cstddef>
#include <memory>
#include <utility>

#include <opwright/call/refusals.hpp>
#include <opwright/hosts/torch/autograd/forward_mode.hpp>
#include <opwright/hosts/torch/autograd/node.hpp>
#include <opwright/hosts/torch/run/stand_in.hpp>
#include <opwright/hosts/torch/run/writes.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Hands a call on to the keys below.
inline void redispatch(const TorchOp& self, const c10::OperatorHandle& handle,
                       c10::DispatchKeySet keys, Stack& stack) {
  const Callee* stand_in = stand_in_for(self, self.arguments(stack));
  stand_in != nullptr ? call_stand_in(self, *stand_in, stack)
                      : handle.redispatchBoxed(keys, &stack);
}

inline void run_below_autograd(const TorchOp& self, const c10::OperatorHandle& handle,
                               c10::DispatchKeySet keys, Stack& stack) {
  const ExcludeKeys below(self.mutates ? c10::autograd_dispatch_keyset
                                       : c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  keys = keys & c10::after_autograd_keyset;
  self.mutates ? handle.redispatchBoxed(keys, &stack) : redispatch(self, handle, keys, stack);
}

inline void check_mutation(const TorchOp& self, const IValue* arguments) {
  c10::SmallVector<TrackedOperand, 8> operands;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    operands.push_back({&param, tensor.requires_grad() && at::GradMode::is_enabled(),
                        tensor.is_leaf(), has_tangent(tensor)});
  }
  self.naming_errors([&] { check_mutation(self.op, operands); });
}

/// Gives each mutated tensor a history that raises. A copy from itself moves no data, and has
/// PyTorch apply its rules for leaves and views before the kernel writes anything.
inline void record_mutation(const TorchOp& self, OpNode& node, const IValue* arguments) {
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (!param.mutated || !carries_derivative(param, tensor)) continue;
    const at::Tensor alias = tensor.detach();
    node.add_result(param, alias);
    tensor.copy_(alias);
  }
}

/// The derivatives that a call must prepare for.
struct Directions {
  Directions(const TorchOp& self, const IValue* arguments) {
    for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
      // To overwrite a non-differentiable argument would still falsify its history.
      if ((!param.differentiable && !param.mutated) || !is_known_to_autograd(tensor)) continue;
      backward = backward || tensor.requires_grad();
      forward = forward || has_tangent(tensor);
    }
    backward = backward && at::GradMode::is_enabled();
  }

  bool any() const { return backward || forward; }

  bool backward = false;
  bool forward = false;
};

/// Keeps the op from becoming the history of an input that its kernel has returned.
inline void disown_inputs(const TorchOp& self, const IValue* arguments, bool has_tangents,
                          Stack& stack) {
  const GivenTensors given(self, arguments);
  self.map_results(stack, [&](const at::Tensor& result) {
    for (const auto& [param, input] : given) {
      if (!result.is_same(input)) continue;
      return has_tangents ? input.detach().clone() : read_only_view(input);
    }
    return result.requires_grad() ? result.detach() : result;
  });
}

/// Derivatives of the op's derivatives must not reach them either.
inline void detach_constants(const TorchOp& self, IValue* arguments) {
  for (const Param& param : self.op.arguments) {
    if (param.differentiable || param.mutated || !param.type.holds_tensors()) continue;
    arguments[param.index] = map_tensors(arguments[param.index], [](const at::Tensor& tensor) {
      return tensor.defined() && is_known_to_autograd(tensor) ? tensor.detach() : tensor;
    });
  }
}

/// `run` replaces the arguments with the results of the inner op. The node keeps `held` alive.
inline void run_with_derivatives(const TorchOp& self, Directions directions, Stack& stack,
                                 c10::function_ref<void()> run,
                                 std::shared_ptr<void> held = nullptr) {
  const auto [backward, forward] = directions;
  if (self.mutates) check_mutation(self, self.arguments(stack));
  // What a derivative is given must not be overwritten through the state.
  if (self.mutates && self.op.has_derivative() && !self.op.as_is) {
    self.naming_errors([&] { separate_writes(self, self.arguments(stack)); });
  }
  const IValue* given = self.arguments(stack);
  c10::SmallVector<IValue, 8> arguments(given, given + self.op.arguments.size());
  const auto node = backward ? make_node<OpNode>(self, arguments.data()) : nullptr;
  if (backward && self.mutates) record_mutation(self, *node, arguments.data());

  run();
  // The results may then come from another build than this op's derivatives.
  if (!is_defined_by(self.inner.name(), self.build))
    self.fail({"another library replaced it during the call"});
  if (self.op.as_is) disown_inputs(self, arguments.data(), forward, stack);
  detach_constants(self, arguments.data());
  const IValue* results = self.results(stack);
  for (size_t i = 0; backward && i < self.inner_results.size(); ++i) {
    node->add_result(*self.inner_results[i], results[i]);
  }
  // A saved result keeps the tangent that it has by then.
  if (forward) set_tangents(self, arguments.data(), results);
  if (!backward) return;
  node->save(arguments.data(), results);
  node->hold(std::move(held));
  announce_node(NodePointer(node));
}

/// Whether Python or a TORCH_LIBRARY_IMPL block may still give the op its derivatives. Then it has
/// a kernel for each back end's autograd key, and none for the alias `Autograd`, which is theirs.
inline bool leaves_autograd_open(const TorchOp& self) {
  return !self.op.has_derivative() && !self.wrapped;
}

inline void run_autograd(const TorchOp& self, const c10::OperatorHandle& handle,
                         c10::DispatchKeySet keys, Stack& stack) {
  const auto run = [&] { run_below_autograd(self, handle, keys, stack); };
  if (leaves_autograd_open(self)) {
    if (const c10::KernelFunction* theirs = kernel_at(handle, c10::DispatchKey::Autograd)) {
      return theirs->isFallthrough() ? run() : theirs->callBoxed(handle, keys, &stack);
    }
  }
  const Directions directions(self, self.arguments(stack));
  directions.any() ? run_with_derivatives(self, directions, stack, run) : run();
}

/// It comes before the kernel, since one that throws may have written too.
inline void bump_versions(const TorchOp& self, const IValue* arguments) {
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (param.mutated) bump_version(tensor);
  }
}

inline void run_mutation(const TorchOp& self, const c10::OperatorHandle& handle,
                         c10::DispatchKeySet keys, Stack& stack) {
  bump_versions(self, self.arguments(stack));
  const at::AutoDispatchBelowADInplaceOrView below;
  redispatch(self, handle, keys & c10::after_ADInplaceOrView_keyset, stack);
}

OPWRIGHT_END_DETAIL
