// Runs an op under torch.vmap: by its rule, as one call, or as a loop.
#pragma once

#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/compat.hpp>
#include <opwright/hosts/torch/contract.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class BatchedCall {
 public:
  BatchedCall(const Operator& self, const c10::OperatorHandle& handle, Stack& stack)
      : self_(self), handle_(handle), stack_(stack) {}

  OPWRIGHT_COLD void run() {
    const c10::impl::ExcludeDispatchKeyGuard unbatched(c10::DispatchKey::FuncTorchBatched);
    if (!find_batch()) return call_boxed(handle_, stack_);
    check();
    if (self_.op.vmap_rule != nullptr) {
      add_batch_dimension(/*everywhere=*/true);
      self_.vmap.call(stack_);
    } else if (fits_one_call()) {
      add_batch_dimension(/*everywhere=*/false);
      call_boxed(handle_, stack_);
    } else if (size_ == 0) {
      run_empty();
    } else {
      run_loop();
    }
    self_.map_results(stack_, [&](const at::Tensor& result) {
      return at::functorch::makeBatched(result, 0, level_);
    });
  }

 private:
  using Batched = at::functorch::BatchedTensorImpl;

  IValue* arguments() const { return self_.arguments(stack_); }

  /// The wrapper that this vmap put around a tensor, or null.
  const Batched* batched(const at::Tensor& tensor) const {
    const Batched* wrapper = at::functorch::maybeGetBatchedImpl(tensor);
    return wrapper != nullptr && wrapper->level() == level_ ? wrapper : nullptr;
  }

  /// Returns false if only an outer vmap has batched the arguments.
  OPWRIGHT_COLD bool find_batch() {
    self_.for_each_argument(arguments(), [&](const Param&, const at::Tensor& tensor) {
      const Batched* wrapper = at::functorch::maybeGetBatchedImpl(tensor);
      if (wrapper == nullptr || wrapper->level() <= level_) return;
      level_ = wrapper->level();
      size_ = wrapper->value().sym_size(wrapper->bdim());
    });
    return level_ == current_transform_level(level_);
  }

  OPWRIGHT_COLD void check() const {
    self_.for_each_argument(arguments(), [&](const Param& param, const at::Tensor& tensor) {
      if (!param.mutated || batched(tensor) != nullptr) return;
      self_.fail({"under vmap the mutated argument ", param.name, " must be batched too"});
    });
    for (const Param* result : self_.fresh) {
      if (!result->type.holds_tensors()) self_.fail({"vmap cannot batch ", result->name});
    }
  }

  OPWRIGHT_COLD bool fits_one_call() const {
    bool fits = self_.op.slices_are_independent();
    self_.for_each_argument(arguments(), [&](const Param& param, const at::Tensor& tensor) {
      // The batch must not pass for a named dimension that the tensor lacks.
      const bool full_rank = std::cmp_greater_equal(tensor.dim(), param.shape.dimensions.size());
      fits = fits && (param.shape.batched ? full_rank : batched(tensor) == nullptr);
    });
    return fits;
  }

  OPWRIGHT_COLD void add_batch_dimension(bool everywhere) {
    self_.map_arguments(arguments(), [&](const Param& param, const at::Tensor& tensor) {
      if (const Batched* wrapper = batched(tensor)) {
        return wrapper->value().movedim(wrapper->bdim(), 0);
      }
      if (!everywhere && !param.shape.batched) return tensor;
      return tensor.expand_symint(with_batch(tensor.sym_sizes()));
    });
  }

  OPWRIGHT_COLD SizeVector<c10::SymInt> with_batch(c10::SymIntArrayRef sizes) const {
    SizeVector<c10::SymInt> all{size_};
    all.append(sizes.begin(), sizes.end());
    return all;
  }

  OPWRIGHT_COLD void run_loop() {
    std::vector<std::vector<at::Tensor>> slices;  // Per tensor of the results.
    Stack call;
    const int64_t count = size_.guard_int(__FILE__, __LINE__);
    for (int64_t index = 0; index < count; ++index) {
      call.assign(arguments(), arguments() + self_.op.arguments.size());
      self_.map_arguments(call.data(), [&](const Param&, const at::Tensor& tensor) {
        const Batched* wrapper = batched(tensor);
        return wrapper != nullptr ? wrapper->value().select(wrapper->bdim(), index) : tensor;
      });
      call_boxed(handle_, call);
      size_t position = 0;
      for (const IValue& result : call) {
        for_each_tensor(result, [&](const at::Tensor& slice) {
          if (!slice.defined()) return;
          if (position == slices.size()) slices.emplace_back();
          slices[position++].push_back(slice);
        });
      }
    }
    for (const std::vector<at::Tensor>& parts : slices) {
      if (std::cmp_equal(parts.size(), count)) continue;
      self_.fail({"under vmap every slice must give the same number of tensors"});
    }
    self_.drop_arguments(stack_);
    for (IValue& result : call) stack_.push_back(std::move(result));
    size_t position = 0;
    self_.map_results(stack_, [&](const at::Tensor&) { return at::stack(slices[position++]); });
  }

  /// With no slice to run, the fake gives the shapes.
  OPWRIGHT_COLD void run_empty() {
    c10::Device device = at::kCPU;
    self_.map_arguments(arguments(), [&](const Param&, const at::Tensor& tensor) {
      device = tensor.device();
      return meta_tensor(tensor.sym_sizes(), tensor.scalar_type());
    });
    call_boxed(handle_, stack_);
    self_.map_results(stack_, [&](const at::Tensor& fake) {
      return at::empty_symint(with_batch(fake.sym_sizes()), fake.options().device(device));
    });
  }

  const Operator& self_;
  const c10::OperatorHandle& handle_;
  Stack& stack_;
  int64_t level_ = 0;
  c10::SymInt size_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
