// Shows dispatch modes, such as a flop counter or a checkpoint policy, the name that they were
// told: the wrapper's. The results that only derivatives see come back around them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include <opwright/hosts/torch/autograd/autograd.hpp>
#include <opwright/hosts/torch/autograd/kept_results.hpp>

OPWRIGHT_BEGIN_DETAIL

class HiddenResults {
 public:
  /// The wrapper itself, at any key.
  static void run(const TorchOp& self, Stack& stack) {
    HiddenResults* call = waiting() != nullptr && &waiting()->self_ == &self ? waiting() : nullptr;
    run_wrapper(self, stack, /*keep_hidden=*/false, [&] {
      self.inner.call(stack);
      if (call != nullptr) call->all_.assign(self.results(stack), stack.data() + stack.size());
    });
    if (call != nullptr) call->owners_ = call->memory_of_answer(stack).use_count();
  }

  /// With `stays_in_graphs`, tracers see the wrapper too, unless they trace its derivatives.
  static void run_autograd(const TorchOp& self, bool stays_in_graphs,
                           const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                           Stack& stack) {
    IValue* arguments = self.arguments(stack);
    const Directions directions(self, arguments);
    if (stays_in_graphs && !directions.any() && stand_in_for(self, arguments) == nullptr) {
      return run_below_autograd(self, handle, keys, stack);
    }
    if (!only_modes_watch(self, keys, arguments)) return run(self, stack);
    const auto show = [&] {
      bump_versions(self, self.arguments(stack));
      run_below_autograd(self, handle, keys, stack);
    };
    // A second call then takes as much from the generator as the first, also if a mode answers it.
    draw_seeds(self, arguments);
    if (!directions.any()) return show();
    const auto kept = std::make_shared<KeptResults>();
    const auto run_in_sight = [&] { HiddenResults(self).run_in_sight(show, *kept, stack); };
    run_wrapper(self, stack, /*keep_hidden=*/false,
                [&] { run_with_derivatives(self, directions, stack, run_in_sight, kept); });
  }

  HiddenResults(const HiddenResults&) = delete;
  HiddenResults& operator=(const HiddenResults&) = delete;
  ~HiddenResults() { waiting() = outer_; }

 private:
  using Key = c10::DispatchKey;

  explicit HiddenResults(const TorchOp& self)
      : self_(self), outer_(std::exchange(waiting(), this)) {}

  static HiddenResults*& waiting() {
    thread_local HiddenResults* innermost = nullptr;
    return innermost;
  }

  /// A tracer or a tensor subclass must itself see every result that is saved. And only the inner
  /// op can mutate a conjugated or negated view.
  static bool only_modes_watch(const TorchOp& self, c10::DispatchKeySet keys,
                               const IValue* arguments) {
    const auto is_subclass = [](const ParamTensor& given) {
      return given.tensor.key_set().has(Key::Python);
    };
    return keys.has(Key::Python) && !keys.has(Key::FuncTorchDynamicLayerBackMode) &&
           !(self.mutates && (keys.has(Key::Conjugate) || keys.has(Key::Negative))) &&
           !is_tracing() && std::ranges::none_of(GivenTensors(self, arguments), is_subclass);
  }

  /// A mode may have changed or kept the valid rows, so they stay what the caller gets.
  static at::Tensor with_all_rows(const at::Tensor& valid, const at::Tensor& all) {
    if (valid.is_alias_of(all)) {
      return valid.as_strided(all.sizes(), all.strides(), all.storage_offset()).detach();
    }
    all.narrow(0, 0, valid.size(0)).copy_(valid);
    return all;
  }

  /// The wrapper's results, which end the stack.
  c10::ArrayRef<IValue> answer(const Stack& stack) const {
    const auto count = std::ranges::count(self_.op.results, false, &Param::hidden);
    return c10::ArrayRef<IValue>(stack).slice(stack.size() - static_cast<size_t>(count));
  }

  /// That of its first tensor, or null.
  c10::Storage memory_of_answer(const Stack& stack) const {
    for (const IValue& result : answer(stack)) {
      for (const at::Tensor& tensor : TensorsIn(result)) {
        if (tensor.defined()) return storage_of(tensor);
      }
    }
    return {};
  }

  /// Replaces the arguments with the results of the inner op. `show` gives those of the wrapper.
  void run_in_sight(c10::function_ref<void()> show, KeptResults& kept, Stack& stack) {
    const Stack arguments(self_.arguments(stack), stack.data() + stack.size());
    show();
    const ExcludeKeys unseen(c10::autograd_dispatch_keyset.add(Key::Python));
    const c10::Storage memory = memory_of_answer(stack);
    if (owners_ == kNone) {  // A mode has answered without the kernel.
      all_ = KeptResults::take(self_, memory);
      if (all_.empty()) self_.inner.call(all_ = arguments);
    } else if (memory.use_count() > owners_) {  // A mode has kept the answer.
      kept.keep(self_, memory, detached());
    }
    add_hidden(stack);
  }

  Stack detached() const {
    Stack results;
    for (const IValue& result : all_) {
      results.push_back(
          map_tensors(result, [](const at::Tensor& t) { return t.defined() ? t.detach() : t; }));
    }
    return results;
  }

  void add_hidden(Stack& stack) {
    const c10::ArrayRef<IValue> seen = answer(stack);
    const IValue* next_seen = seen.begin();
    auto next = all_.begin();
    for (const Param& result : self_.op.results) {
      const IValue* visible = result.hidden ? nullptr : next_seen++;
      if (result.same_as != kNone) continue;
      IValue& value = *next++;
      if (visible == nullptr || result.may_be != kNone) continue;
      value = result.cut_to == kNone ? *visible
                                     : IValue(with_all_rows(visible->toTensor(), value.toTensor()));
    }
    stack.resize(stack.size() - seen.size());
    stack.insert(stack.end(), all_.begin(), all_.end());
  }

  const TorchOp& self_;
  HiddenResults* outer_;
  Stack all_;              // What the inner op gave,
  size_t owners_ = kNone;  // and how many then shared the memory of the answer.
};

OPWRIGHT_END_DETAIL
