// The public op around one whose hidden results only derivatives see. It is an op in its own right,
// so that dispatch modes, such as a flop counter or a checkpoint policy, see the name that they
// were told.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include <opwright/hosts/torch/autograd/autograd.hpp>

OPWRIGHT_BEGIN_DETAIL

class HiddenResults {
 public:
  /// The kernel for every back end.
  static void run_backend(const TorchOp& self, Stack& stack) {
    self.inner.call(stack);
    if (waiting() != nullptr && &waiting()->self_ == &self) {
      waiting()->all_.assign(self.results(stack), stack.data() + stack.size());
    }
    drop(self, stack);
  }

  static void run_autograd(const TorchOp& self, const c10::OperatorHandle& handle,
                           c10::DispatchKeySet keys, Stack& stack) {
    const IValue* arguments = self.arguments(stack);
    const Directions directions(self, arguments);
    if (!directions.any() && stand_in_for(self, arguments) == nullptr)
      return run_below_autograd(self, handle, keys, stack);
    if (!directions.any() || !only_modes_watch(self, keys, arguments))
      return run_wrapper(self, stack, /*keep_hidden=*/false);
    run_with_derivatives(self, directions, stack,
                         [&] { HiddenResults(self).run_in_sight(handle, keys, stack); });
    drop(self, stack);
  }

  HiddenResults(const HiddenResults&) = delete;
  HiddenResults& operator=(const HiddenResults&) = delete;
  ~HiddenResults() { waiting() = outer_; }

 private:
  explicit HiddenResults(const TorchOp& self)
      : self_(self), outer_(std::exchange(waiting(), this)) {}

  static HiddenResults*& waiting() {
    thread_local HiddenResults* innermost = nullptr;
    return innermost;
  }

  /// A tracer or a tensor subclass must itself see every result that is saved.
  static bool only_modes_watch(const TorchOp& self, c10::DispatchKeySet keys,
                               const IValue* arguments) {
    const auto is_subclass = [](const ParamTensor& given) {
      return given.tensor.key_set().has(c10::DispatchKey::Python);
    };
    return keys.has(c10::DispatchKey::Python) &&
           !keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode) && !is_tracing() &&
           std::ranges::none_of(GivenTensors(self, arguments), is_subclass);
  }

  static void drop(const TorchOp& self, Stack& stack) {
    const size_t first = stack.size() - self.op.results.size();
    for (size_t i = self.op.results.size(); i-- > 0;) {
      if (self.op.results[i].hidden)
        stack.erase(stack.begin() + static_cast<std::ptrdiff_t>(first + i));
    }
  }

  /// The modes see the public op, and the hidden results come back around them.
  void run_in_sight(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack& stack) {
    const Stack arguments(self_.arguments(stack), stack.data() + stack.size());
    const size_t first = stack.size() - arguments.size();
    run_below_autograd(self_, handle, keys, stack);
    if (all_.empty()) {
      // A mode has answered without the kernel.
      const ExcludeKeys unseen(c10::autograd_dispatch_keyset.add(c10::DispatchKey::Python));
      self_.inner.call(all_ = arguments);
    }
    for (const Param& result : self_.op.results) {
      if (result.hidden)
        stack.insert(stack.begin() + static_cast<std::ptrdiff_t>(first + result.index),
                     all_[result.index]);
    }
  }

  const TorchOp& self_;
  HiddenResults* outer_;
  Stack all_;  // What the inner op gave.
};

OPWRIGHT_END_DETAIL
