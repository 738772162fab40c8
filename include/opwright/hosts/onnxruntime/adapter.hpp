// One run of a node.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <opwright/call/device_memory.hpp>
#include <opwright/call/loop.hpp>
#include <opwright/call/run.hpp>
#include <opwright/call/scratch.hpp>
#include <opwright/hosts/onnxruntime/node.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

class NodeAdapter final : public Adapter {
 public:
  NodeAdapter(const Node& node, OrtKernelContext* context)
      : Adapter(node.device), node_(node), api_(node.api), context_(context), tensors_(api_) {}
  ~NodeAdapter() {
    // The provider's arena hands a block out again only in the order of this stream.
    for (void* block : gpu_blocks_) {
      api_.succeeds(api_.AllocatorFree(node_.gpu->allocator.get(), block));
    }
  }

  void run() {
    const std::vector<Param>& arguments = node_.op.arguments;
    const Buffer<Operand> operands(arguments.size(), [&](size_t i) { return read(arguments[i]); });
    Call(node_.op, operands, *this).run();
  }

  void* allocate(const Param& result, const TensorRef& type, bool zeroed) override {
    // The runtime allocates an output once, so a trimmed one waits for its size.
    if (result.cut_to != kNone)
      untrimmed_.push_back({&result, type.dtype, {type.sizes.begin(), type.sizes.end()}});
    void* data =
        result.hidden || result.cut_to != kNone ? temporary(result, type) : output(result, type);
    if (zeroed) memory().zero(data, type.bytes());
    return data;
  }

  std::optional<int64_t> read_count(const Param& /*count*/, const void* data) override {
    int64_t count = 0;
    memory().fetch(&count, data, sizeof(count));
    return count;
  }

  void trim(const Param& result, const void* data, int64_t rows) override {
    if (result.hidden) return;
    Untrimmed& whole = *std::ranges::find(untrimmed_, &result, &Untrimmed::result);
    whole.sizes[0] = rows;
    const TensorRef type{.dtype = whole.dtype, .sizes = whole.sizes};
    memory().copy(output(result, type), data, type.bytes());
  }

  /// The copy of a mutated argument is an output.
  void* copy_in(const Param& argument, const TensorRef& tensor) override {
    void* copy = argument.mutated ? output(argument, tensor) : temporary(argument, tensor);
    memory().copy(copy, tensor.data, tensor.bytes());
    return copy;
  }

  Stream stream() override {
    if (!node_.gpu) return {};
    Stream stream{.device_index = node_.gpu->index};
    api_.check(api_.KernelContext_GetGPUComputeStream(context_, &stream.handle));
    return stream;
  }

  // The C API does not tell the size of its pool, so this is an upper bound for the default one.
  int64_t thread_count() override {
    static const int64_t count = std::max(1U, std::thread::hardware_concurrency());
    return count;
  }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    LoopPieces pieces(count, grain, thread_count(), task, data);
    // The pool does not take a loop from inside another.
    if (pieces.size() == 1 || in_loop_.exchange(true)) return task(data, 0, count);
    const auto run = [](void* shared, size_t piece) {
      static_cast<const LoopPieces*>(shared)->run(static_cast<int64_t>(piece));
    };
    OrtStatus* status = api_.KernelContext_ParallelFor(
        context_, run, static_cast<size_t>(pieces.size()), /*num_batch=*/0, &pieces);
    in_loop_ = false;
    api_.check(status);
  }

  void* scratch(size_t bytes) override {
    if (!node_.gpu) return cpu_memory_.allocate(bytes);
    const std::lock_guard lock(gpu_mutex_);
    gpu_blocks_.reserve(gpu_blocks_.size() + 1);
    void* block = nullptr;
    api_.check(api_.KernelContext_GetScratchBuffer(context_, node_.gpu->memory, bytes, &block));
    if (block != nullptr) gpu_blocks_.push_back(block);
    return block;
  }

 private:
  struct Untrimmed {
    const Param* result;
    opwright_dtype dtype;
    std::vector<int64_t> sizes;
  };

  Operand read(const Param& param) {
    const Node::Argument& source = node_.arguments[param.index];
    const OrtValue* input = nullptr;
    if (source.input != kNone) {
      api_.check(api_.KernelContext_GetInput(context_, source.input, &input));
    }
    if (input == nullptr) return {param, source.constant};
    if (param.type.holds_tensors()) return {param, tensors_.describe(input)};
    return {param, lists_.from(tensors_.numbers(param, input))};
  }

  DeviceMemory memory() { return {device(), stream().handle}; }

  void* temporary(const Param& param, const TensorRef& type) {
    if (type.bytes() == 0) return nullptr;
    void* data = scratch(type.bytes());
    if (data == nullptr) no_memory(type.bytes(), param.name);
    return data;
  }

  void* output(const Param& param, const TensorRef& type) {
    const auto& outputs = node_.layout.outputs;
    const auto index = static_cast<size_t>(std::ranges::find(outputs, &param) - outputs.begin());
    OrtValue* value = nullptr;
    api_.check(
        api_.KernelContext_GetOutput(context_, index, type.sizes.data(), type.rank(), &value));
    if (value == nullptr) return temporary(param, type);
    void* data = nullptr;
    api_.check(api_.GetTensorMutableData(value, &data));
    return data;
  }

  const Node& node_;
  const Api& api_;
  OrtKernelContext* context_;
  TensorReader tensors_;
  ValueStore lists_;
  std::vector<Untrimmed> untrimmed_;
  std::atomic<bool> in_loop_ = false;
  Scratch cpu_memory_;
  std::mutex gpu_mutex_;
  std::vector<void*> gpu_blocks_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
