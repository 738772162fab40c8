// Hands PyTorch's allocator, threads and stream to the engine.
#pragma once

#include <ATen/Context.h>
#include <torch/csrc/stable/c/shim.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <opwright/call/run.hpp>
#include <opwright/hosts/torch/compat/device.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>
#include <opwright/metal/shader.hpp>
#ifdef __APPLE__
#include <opwright/hosts/torch/compat/metal_launch.hpp>
#endif

OPWRIGHT_BEGIN_DETAIL

/// PyTorch's GPU allocators reuse memory in stream order, so copies and scratch memory can be freed
/// while the kernel is still queued.
class TorchServices final : public Services {
 public:
  TorchServices(const TorchOp& self, const DeviceKind& kind, c10::Device device, Stack& stack)
      : Services(kind), self_(self), device_(device), stack_(stack) {}

  /// Replaces the arguments on the stack with the results.
  void run() {
    const TorchOperands operands(self_.op, self_.arguments(stack_));
    start_results(self_.op, results_);
    Call(self_.op, operands.all(), *this).run();
    self_.finish(stack_, results_.data(), results_.size());
  }

  Varying varying_calls() const override {
    const at::Context& settings = at::globalContext();
    if (!settings.deterministicAlgorithms()) return Varying::runs;
    return settings.deterministicAlgorithmsWarnOnly() ? Varying::warns : Varying::is_refused;
  }

  bool allocates_any_layout() const override { return true; }

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    at::Tensor tensor = new_result(type);
    if (zeroed) tensor.zero_();
    void* data = tensor.mutable_data_ptr();
    put_result(results_, result, std::move(tensor));
    return data;
  }

  /// A backward may read a hidden result.
  bool wants(const Param& /*result*/) const override { return true; }

  void* copy_in(Slot argument, const TensorRef& tensor) override {
    const c10::IntArrayRef sizes(tensor.sizes.data(), tensor.rank());
    const at::Tensor& own = given(argument);
    at::Tensor& copy = copies_[{argument.param.index, argument.item}];
    return (copy = contiguous_copy(own.sizes() == sizes ? own : own.expand(sizes)))
        .mutable_data_ptr();
  }

  void copy_out(Slot argument, const TensorRef& /*tensor*/, void* /*copy*/) override {
    given(argument).copy_(copies_.at({argument.param.index, argument.item}));
  }

  void warn(const std::string& text) override { warn_user(text); }

  Stream stream() override { return {current_cuda_stream(device_), device_.index()}; }

  int64_t thread_count() override {
    uint32_t count = 1;
    torch_get_num_threads(&count);
    return count;
  }

  // at::parallel_for would run on one thread unless every user compiled with -fopenmp.
  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    struct Work {
      opwright_task task;
      void* data;
    } work{task, data};
    const auto run = [](int64_t begin, int64_t end, void* shared) {
      static_cast<Work*>(shared)->task(static_cast<Work*>(shared)->data, begin, end);
    };
    if (torch_parallel_for(0, count, grain, run, &work) != 0) fail({"PyTorch's threads failed"});
  }

  void* scratch(size_t bytes) override {
    const at::Tensor block = new_tensor({static_cast<int64_t>(bytes)}, at::kByte, device_);
    const std::lock_guard lock(mutex_);
    return blocks_.emplace_back(block).mutable_data_ptr();
  }

  bool can_hold() const override { return true; }

  std::shared_ptr<void> hold() override {
    auto held = std::make_shared<Stack>(self_.arguments(stack_), stack_.data() + stack_.size());
    held->insert(held->end(), results_.begin(), results_.end());
    for (const auto& [slot, copy] : copies_) held->emplace_back(copy);
    return held;
  }

  void launch(const Frame& frame) override {
    device().runs_shaders ? launch_shader(frame) : Services::launch(frame);
  }

 private:
  at::Tensor new_result(const TensorRef& type) const {
    const c10::IntArrayRef sizes(type.sizes.data(), type.rank());
    const at::ScalarType dtype = kScalarTypes.to_host(type.dtype);
    if (type.strides == nullptr) return new_tensor(sizes, dtype, device_);
    return strided_tensor(c10::fromIntArrayRefSlow(sizes),
                          c10::fromIntArrayRefSlow({type.strides, type.rank()}), dtype, device_);
  }

  const at::Tensor& given(Slot slot) const {
    const IValue& argument = self_.arguments(stack_)[slot.param.index];
    return (slot.item == kNone ? argument : argument.toListRef()[slot.item]).toTensor();
  }

  void launch_shader(const Frame& frame) const {
    MetalShader::check_dtypes(frame);
    const Op& op = self_.op;
    Tensors tensors(op.signature->param_count);
    for (const auto& [param, tensor] : GivenTensors(self_, self_.arguments(stack_))) {
      const auto copy = copies_.find({param.index, kNone});
      tensors[param.position] = copy != copies_.end() ? copy->second : tensor;
    }
    for (const Param& result : op.results) {
      tensors[result.position] = results_[result.index].toTensor();
    }
#ifdef __APPLE__
    metal_pipeline(op, frame.kernel().element_type()).launch(frame, tensors.data());
#else
    fail({"its MPS kernel is a Metal shader, and this PyTorch has no Metal"});
#endif
  }

  const TorchOp& self_;
  c10::Device device_;
  Stack& stack_;
  Results results_;
  std::map<std::pair<size_t, size_t>, at::Tensor> copies_;  // By argument and item.
  std::mutex mutex_;
  Tensors blocks_;
};

OPWRIGHT_END_DETAIL
