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

class NodeServices final : public Services {
 public:
  NodeServices(const Node& node, OrtKernelContext* context)
      : Services(node.device), node_(node), api_(node.api), context_(context), tensors_(api_) {}
  ~NodeServices() {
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

  void* allocate(Slot slot, const TensorRef& type, bool zeroed) override {
    const Param& result = slot.param;
    // The runtime allocates an output once, so a trimmed one waits for its size.
    if (result.cut_to != kNone)
      untrimmed_.push_back({&result, type.dtype, {type.sizes.begin(), type.sizes.end()}});
    void* data =
        result.hidden || result.cut_to != kNone ? temporary(slot, type) : output(slot, type);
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
    memory().copy(output({result}, type), data, type.bytes());
  }

  /// The copy of a mutated argument is an output.
  void* copy_in(Slot argument, const TensorRef& tensor) override {
    void* copy = argument.param.mutated ? output(argument, tensor) : temporary(argument, tensor);
    memory().pack(copy, tensor);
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

  const OrtValue* input_at(size_t index) const {
    const OrtValue* input = nullptr;
    api_.check(api_.KernelContext_GetInput(context_, index, &input));
    return input;
  }

  Operand read(const Param& param) {
    if (param.is_tensor_list()) {
      return tensor_lists_.add(param, node_.length, [&](size_t k) {
        const OrtValue* item = input_at(node_.layout.input_of({param, k}, node_.length));
        if (item == nullptr) fail({Slot{param, k}.name(), " is missing"});
        return tensors_.describe(item);
      });
    }
    const Node::Argument& source = node_.arguments[param.index];
    const OrtValue* input = source.input != kNone ? input_at(source.input) : nullptr;
    if (input == nullptr) return {param, source.constant};
    if (param.type.holds_tensors()) return {param, tensors_.describe(input)};
    return {param, lists_.from(tensors_.numbers(param, input))};
  }

  DeviceMemory memory() { return {node_.op.uses_hip, device(), stream()}; }

  void* temporary(Slot slot, const TensorRef& type) {
    if (type.bytes() == 0) return nullptr;
    void* data = scratch(type.bytes());
    if (data == nullptr) no_memory(type.bytes(), slot.name());
    return data;
  }

  void* output(Slot slot, const TensorRef& type) {
    const size_t index = node_.layout.output_of(slot, node_.length);
    OrtValue* value = nullptr;
    api_.check(
        api_.KernelContext_GetOutput(context_, index, type.sizes.data(), type.rank(), &value));
    if (value == nullptr) return temporary(slot, type);
    if (!has_fixed_types(node_.op)) {
      // The runtime has allocated the type that the model declares.
      const TensorRef declared = tensors_.describe(value);
      if (declared.dtype != type.dtype) {
        fail({"the model declares ", slot.name(), " as ", declared.dtype_name(), ", but it is ",
              type.dtype_name()});
      }
    }
    void* data = nullptr;
    api_.check(api_.GetTensorMutableData(value, &data));
    return data;
  }

  const Node& node_;
  const Api& api_;
  OrtKernelContext* context_;
  TensorReader tensors_;
  ValueStore lists_;
  TensorLists tensor_lists_;
  std::vector<Untrimmed> untrimmed_;
  std::atomic<bool> in_loop_ = false;
  Scratch cpu_memory_;
  std::mutex gpu_mutex_;
  std::vector<void*> gpu_blocks_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
