// Hands XLA's buffers, threads, stream and memory to the engine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <opwright/call/device_memory.hpp>
#include <opwright/call/loop.hpp>
#include <opwright/call/scratch.hpp>
#include <opwright/call/services.hpp>
#include <opwright/hosts/xla/api.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

class CallServices final : public Services {
 public:
  CallServices(const Op& op, const CallFrame& call, const DeviceKind& device)
      : Services(device), op_(op), call_(call) {}
  ~CallServices() {
    for (Free& block : gpu_blocks_) {
      succeeds(call_, call_.api->free(&block));
    }
  }

  DeviceMemory memory() {
    return {op_.uses_hip, device(), device().has_stream ? stream() : GpuQueue()};
  }

  /// XLA has allocated what the caller declared. Throws unless that is `type`.
  TensorRef declared_result(size_t index, Slot slot, const TensorRef& type) const {
    const TensorRef declared = describe(call_.results.items[index]);
    if (declared.dtype != type.dtype || !std::ranges::equal(declared.sizes, type.sizes)) {
      fail({"the call declares ", slot.name(), " as ", declared.dtype_name(),
            sizes_text(declared.sizes), ", but it is ", type.dtype_name(), sizes_text(type.sizes)});
    }
    return declared;
  }

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    const TensorRef declared = declared_result(next_result_++, result, type);
    if (zeroed) memory().zero(declared.data, type.bytes());
    return declared.data;
  }

  bool wants(const Param& /*result*/) const override { return true; }

  void* copy_in(Slot argument, const TensorRef& tensor) override {
    void* copy = scratch(tensor.bytes());
    if (copy == nullptr) no_memory(tensor.bytes(), argument.name());
    memory().pack(copy, tensor);
    return copy;
  }

  Stream stream() override {
    auto stream = args_for<GetStream>(call_);
    auto device = args_for<GetDevice>(call_);
    if (!succeeds(call_, call_.api->get_stream(&stream)) ||
        !succeeds(call_, call_.api->get_device(&device))) {
      fail({"XLA has no GPU stream for this call"});
    }
    return {stream.stream, device.device};
  }

  int64_t thread_count() override {
    int64_t count = 1;
    auto args = args_for<CountThreads>(call_);
    args.count = &count;
    succeeds(call_, call_.api->count_threads(&args));
    return std::max<int64_t>(count, 1);
  }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    const int64_t threads = thread_count();
    const LoopPieces pieces(count, grain, threads, task, data);
    // XLA may start a helper late, even after the loop has ended.
    const auto loop = std::make_shared<SharedLoop>(pieces);
    for (int64_t helper = 1; helper < std::min(threads, pieces.size()); ++helper) schedule(loop);
    loop->work();
    loop->wait();
  }

  void* scratch(size_t bytes) override {
    // XLA's allocator serves only GPUs.
    if (!device().has_stream) return cpu_memory_.allocate(bytes);
    const std::lock_guard lock(gpu_mutex_);
    gpu_blocks_.reserve(gpu_blocks_.size() + 1);
    auto args = args_for<Allocate>(call_);
    // It refuses any alignment above 16, so the block has room to be aligned here.
    args.size = bytes + kAlignment;
    args.alignment = 1;
    if (!succeeds(call_, call_.api->allocate(&args))) return nullptr;
    auto& block = gpu_blocks_.emplace_back(args_for<Free>(call_));
    block.size = args.size;
    block.data = args.data;
    return std::align(kAlignment, bytes, args.data, args.size);
  }

 private:
  /// If this fails, the other threads do the work.
  void schedule(const std::shared_ptr<SharedLoop>& loop) const {
    using Share = std::shared_ptr<SharedLoop>;
    auto* share = new (std::nothrow) Share(loop);
    if (share == nullptr) return;
    auto args = args_for<Schedule>(call_);
    args.data = share;
    args.task = [](void* data) {
      const std::unique_ptr<Share> owned(static_cast<Share*>(data));
      (*owned)->work();
    };
    if (!succeeds(call_, call_.api->schedule(&args))) delete share;
  }

  const Op& op_;
  const CallFrame& call_;
  size_t next_result_ = 0;
  Scratch cpu_memory_;
  std::mutex gpu_mutex_;
  std::vector<Free> gpu_blocks_;
};

}  // namespace xla
OPWRIGHT_END_DETAIL
