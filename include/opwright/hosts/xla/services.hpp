// Lends XLA's threads, stream and memory to one kernel call.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <opwright/hosts/xla/api.hpp>
#include <opwright/registry/device_memory.hpp>
#include <opwright/registry/pieces.hpp>
#include <opwright/registry/scratch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::xla {

/// A loop that any number of threads can join. XLA may start a helper late, even after the loop has
/// ended, so the caller waits for pieces and not for helpers.
class SharedLoop {
 public:
  explicit SharedLoop(const LoopPieces& pieces) : pieces_(pieces), unfinished_(pieces.size()) {}

  void work() {
    for (int64_t piece = next_++; piece < pieces_.size(); piece = next_++) {
      pieces_.run(piece);
      if (--unfinished_ == 0) unfinished_.notify_all();
    }
  }

  void wait() const {
    for (int64_t left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }

 private:
  LoopPieces pieces_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> unfinished_;
};

class Services {
 public:
  Services(const XLA_FFI_CallFrame& call, bool on_gpu) : call_(call), on_gpu_(on_gpu) {
    if (!on_gpu) return;
    auto stream = args_for<XLA_FFI_Stream_Get_Args>(call);
    auto device = args_for<XLA_FFI_DeviceOrdinal_Get_Args>(call);
    if (!succeeds(call, call.api->XLA_FFI_Stream_Get(&stream)) ||
        !succeeds(call, call.api->XLA_FFI_DeviceOrdinal_Get(&device))) {
      fail({"XLA has no GPU stream for this call"});
    }
    host_.stream = stream.stream;
    host_.device_index = device.device_ordinal;
  }
  Services(const Services&) = delete;
  Services& operator=(const Services&) = delete;
  ~Services() {
    for (XLA_FFI_DeviceMemory_Free_Args& block : gpu_blocks_) {
      succeeds(call_, call_.api->XLA_FFI_DeviceMemory_Free(&block));
    }
  }

  const opwright_host& host() const { return host_; }

  DeviceMemory memory() const {
    return on_gpu_ ? DeviceMemory::cuda(host_.stream) : DeviceMemory::cpu();
  }

 private:
  static int64_t thread_count(void* self) {
    const XLA_FFI_CallFrame& call = static_cast<Services*>(self)->call_;
    int64_t count = 1;
    auto args = args_for<XLA_FFI_ThreadPool_NumThreads_Args>(call);
    args.num_threads = &count;
    succeeds(call, call.api->XLA_FFI_ThreadPool_NumThreads(&args));
    return std::max<int64_t>(count, 1);
  }

  static int parallel_for(void* self, int64_t count, int64_t grain, opwright_task task,
                          void* data) {
    const int64_t threads = thread_count(self);
    const LoopPieces pieces(count, grain, threads, task, data);
    const auto loop = std::make_shared<SharedLoop>(pieces);
    for (int64_t helper = 1; helper < std::min(threads, pieces.size()); ++helper) {
      static_cast<Services*>(self)->schedule(loop);
    }
    loop->work();
    loop->wait();
    return 0;
  }

  /// If this fails, the other threads do the work.
  void schedule(const std::shared_ptr<SharedLoop>& loop) const {
    using Share = std::shared_ptr<SharedLoop>;
    auto* share = new (std::nothrow) Share(loop);
    if (share == nullptr) return;
    auto args = args_for<XLA_FFI_ThreadPool_Schedule_Args>(call_);
    args.data = share;
    args.task = [](void* data) {
      const std::unique_ptr<Share> owned(static_cast<Share*>(data));
      (*owned)->work();
    };
    if (!succeeds(call_, call_.api->XLA_FFI_ThreadPool_Schedule(&args))) delete share;
  }

  static void* allocate(void* self, size_t bytes) {
    auto& services = *static_cast<Services*>(self);
    // XLA's allocator serves only GPUs.
    return services.on_gpu_ ? services.allocate_on_gpu(bytes) : services.scratch_.allocate(bytes);
  }

  void* allocate_on_gpu(size_t bytes) {
    const std::lock_guard lock(gpu_mutex_);
    gpu_blocks_.reserve(gpu_blocks_.size() + 1);
    auto args = args_for<XLA_FFI_DeviceMemory_Allocate_Args>(call_);
    args.size = bytes;
    args.alignment = kAlignment;
    if (!succeeds(call_, call_.api->XLA_FFI_DeviceMemory_Allocate(&args))) return nullptr;
    auto& block = gpu_blocks_.emplace_back(args_for<XLA_FFI_DeviceMemory_Free_Args>(call_));
    block.size = bytes;
    block.data = args.data;
    return args.data;
  }

  const XLA_FFI_CallFrame& call_;
  bool on_gpu_;
  opwright_host host_{sizeof(opwright_host), this,          nullptr,  0,
                      &thread_count,         &parallel_for, &allocate};
  Scratch scratch_;
  std::mutex gpu_mutex_;
  std::vector<XLA_FFI_DeviceMemory_Free_Args> gpu_blocks_;
};

}  // namespace detail::xla
OPWRIGHT_END_NAMESPACE
