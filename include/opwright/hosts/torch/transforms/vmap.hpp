// Runs an op under torch.vmap: by its rule, as one call, or as a loop.
#pragma once

#include <ATen/ops/stack.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include <opwright/call/batching.hpp>
#include <opwright/hosts/torch/compat/transforms.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>
#include <opwright/hosts/torch/run/wrapper.hpp>
#include <opwright/hosts/torch/run/writes.hpp>

OPWRIGHT_BEGIN_DETAIL

class BatchedCall {
 public:
  /// `key` is FuncTorchBatched or Batched.
  BatchedCall(const TorchOp& self, c10::DispatchKey key, const c10::OperatorHandle& handle,
              Stack& stack)
      : self_(self), handle_(handle), stack_(stack), vmap_{-1, key == c10::DispatchKey::Batched} {}

  void run() {
    const ExcludeKeys unbatched(c10::DispatchKey::FuncTorchBatched);
    if (!find_batch()) return handle_.callBoxed(stack_);
    const std::vector<BatchOperand> operands = describe_operands();
    const Batching batching = self_.naming_errors([&] { return plan_batch(self_.op, operands); });
    if (batching != Batching::loop) {
      add_batch_dimension(batching, operands);
      batching == Batching::rule ? self_.vmap.call(anchored(stack_))
                                 : handle_.callBoxed(anchored(stack_));
      drop_padding(operands);
    } else if (size_ == 0) {
      run_empty();
    } else {
      run_loop();
    }
    self_.map_results(stack_, [&](const at::Tensor& result) { return vmap_.wrap(result); });
  }

 private:
  IValue* arguments() const { return self_.arguments(stack_); }

  /// Has the anchor follow the arguments that have been replaced.
  Stack& anchored(Stack& call) const {
    if (self_.anchored) self_.arguments(call)[-1] = anchor_for(self_, self_.arguments(call));
    return call;
  }

  /// Returns false if only an outer vmap has batched the arguments.
  bool find_batch() {
    const GivenTensors given(self_, arguments());
    for (const auto& [param, tensor] : given) {
      vmap_.level = std::max(vmap_.level, Vmap::level_of(tensor, vmap_.is_legacy));
    }
    for (const auto& [param, tensor] : given) {
      const std::optional<Batch> batch = vmap_.unwrap(tensor);
      if (!batch) continue;
      size_ = batch->whole.sym_size(batch->dimension);
      return vmap_.is_legacy || vmap_.level == current_transform_level(vmap_.level);
    }
    return false;
  }

  std::vector<BatchOperand> describe_operands() const {
    std::vector<BatchOperand> operands;
    for (const auto& [param, tensor] : GivenTensors(self_, arguments())) {
      operands.push_back(
          {&param, static_cast<size_t>(tensor.dim()), vmap_.unwrap(tensor).has_value()});
    }
    return operands;
  }

  void add_batch_dimension(Batching batching, const std::vector<BatchOperand>& operands) {
    self_.map_arguments(arguments(), [&](const Param& param, const at::Tensor& tensor) {
      const std::optional<Batch> batch = vmap_.unwrap(tensor);
      const BatchOperand operand{&param, static_cast<size_t>(tensor.dim()), batch.has_value()};
      if (!takes_batch(self_.op, batching, operand)) return tensor;
      at::Tensor whole = batch ? batch->whole.movedim(batch->dimension, 0)
                               : tensor.expand_symint(with_batch(tensor.sym_sizes()));
      for (size_t i = batch_padding(operands, param.index); i > 0; --i) {
        whole = whole.unsqueeze(1);
      }
      return whole;
    });
  }

  void drop_padding(const std::vector<BatchOperand>& operands) {
    for (const Param& result : self_.op.results) {
      if (!self_.op.is_derived()) continue;
      for (size_t i = batch_padding(operands, result.sizes_like); i > 0; --i) {
        IValue& padded = self_.results(stack_)[result.index];
        if (!is_absent(padded)) padded = padded.toTensor().squeeze(1);
      }
    }
  }

  SizeVector<c10::SymInt> with_batch(c10::SymIntArrayRef sizes) const {
    SizeVector<c10::SymInt> all{size_};
    all.append(sizes.begin(), sizes.end());
    return all;
  }

  /// Returns the results of one slice.
  Stack run_slice(int64_t index) const {
    Stack call(arguments() - (self_.anchored ? 1 : 0), arguments() + self_.op.arguments.size());
    self_.map_arguments(self_.arguments(call), [&](const Param&, const at::Tensor& tensor) {
      const std::optional<Batch> batch = vmap_.unwrap(tensor);
      return batch ? batch->whole.select(batch->dimension, index) : tensor;
    });
    handle_.callBoxed(anchored(call));
    return call;
  }

  /// A slice must not write what a later one reads or writes, so the whole batch is judged first.
  void separate_slices() {
    self_.naming_errors([&] {
      separate_writes(self_, arguments(), [&](const at::Tensor& tensor) {
        const std::optional<Batch> batch = vmap_.unwrap(tensor);
        if (!batch) return tensor.clone();
        return vmap_.wrap(batch->whole.movedim(batch->dimension, 0).clone());
      });
    });
  }

  void run_loop() {
    if (self_.mutates) separate_slices();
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
  void run_empty() {
    const c10::Device device =
        self_.naming_errors([&] { return common_device(self_, arguments()); });
    self_.map_arguments(arguments(), [&](const Param&, const at::Tensor& tensor) {
      return meta_tensor(tensor.sym_sizes(), tensor.scalar_type());
    });
    handle_.callBoxed(anchored(stack_));
    self_.map_results(stack_, [&](const at::Tensor& fake) {
      return empty_tensor(with_batch(fake.sym_sizes()), fake.scalar_type(), device);
    });
  }

  const TorchOp& self_;
  const c10::OperatorHandle& handle_;
  Stack& stack_;
  Vmap vmap_;
  c10::SymInt size_;
};

OPWRIGHT_END_DETAIL
