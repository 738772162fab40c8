// Runs an op under torch.vmap: by its rule, as one call, or as a loop.
#pragma once

#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/ops/stack.h>

#include <cstddef>
#include <utility>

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
  OPWRIGHT_COLD const Batched* batched(const at::Tensor& tensor) const {
    const Batched* wrapper = at::functorch::maybeGetBatchedImpl(tensor);
    return wrapper != nullptr && wrapper->level() == level_ ? wrapper : nullptr;
  }

  /// Returns false if only an outer vmap has batched the arguments.
  OPWRIGHT_COLD bool find_batch() {
    for (const auto& [param, tensor] : GivenTensors(self_, arguments())) {
      const Batched* wrapper = at::functorch::maybeGetBatchedImpl(tensor);
      if (wrapper == nullptr || wrapper->level() <= level_) continue;
      level_ = wrapper->level();
      size_ = wrapper->value().sym_sizes()[wrapper->bdim()];
    }
    return level_ == current_transform_level(level_);
  }

  OPWRIGHT_COLD void check() const {
    for (const auto& [param, tensor] : GivenTensors(self_, arguments())) {
      if (!param.mutated || batched(tensor) != nullptr) continue;
      self_.fail({"under vmap the mutated argument ", param.name, " must be batched too"});
    }
    for (const Param* result : self_.fresh) {
      if (!result->type.holds_tensors()) self_.fail({"vmap cannot batch ", result->name});
    }
  }

  OPWRIGHT_COLD bool fits_one_call() const {
    bool fits = self_.op.slices_are_independent();
    for (const auto& [param, tensor] : GivenTensors(self_, arguments())) {
      // The batch must not pass for a named dimension that the tensor lacks.
      const bool full_rank = std::cmp_greater_equal(tensor.dim(), param.shape.dimensions.size());
      fits = fits && (param.shape.batched ? full_rank : batched(tensor) == nullptr);
    }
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
    SizeVector<c10::SymInt> all;
    all.push_back(size_);
    for (const c10::SymInt& size : sizes) all.push_back(size);
    return all;
  }

  /// Returns the results of one slice.
  OPWRIGHT_COLD Stack run_slice(int64_t index) const {
    Stack call;
    for (size_t i = 0; i < self_.op.arguments.size(); ++i) push(call, arguments()[i]);
    self_.map_arguments(call.data(), [&](const Param&, const at::Tensor& tensor) {
      const Batched* wrapper = batched(tensor);
      return wrapper != nullptr ? wrapper->value().select(wrapper->bdim(), index) : tensor;
    });
    call_boxed(handle_, call);
    return call;
  }

  OPWRIGHT_COLD void run_loop() {
    const auto count = static_cast<size_t>(size_.guard_int(__FILE__, __LINE__));
    Tensors all;  // Slice by slice.
    size_t per_slice = 0;
    Stack results;
    for (size_t index = 0; index < count; ++index) {
      run_slice(static_cast<int64_t>(index)).swap(results);
      for (const IValue& result : results) {
        for (const at::Tensor& tensor : TensorsIn(result)) {
          if (tensor.defined()) all.push_back(tensor);
        }
      }
      if (index == 0) per_slice = all.size();
      if (all.size() == (index + 1) * per_slice) continue;
      self_.fail({"under vmap every slice must give the same number of tensors"});
    }
    self_.finish(stack_, results.data(), results.size());
    size_t position = 0;
    self_.map_results(stack_, [&](const at::Tensor&) {
      Tensors parts;
      for (size_t at = position++; at < all.size(); at += per_slice) parts.push_back(all[at]);
      return at::stack(parts);
    });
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
      return empty_tensor(with_batch(fake.sym_sizes()), fake.scalar_type(), device);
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
