// Lends the runtime's threads, stream and memory to one kernel call.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include <opwright/hosts/onnxruntime/api.hpp>
#include <opwright/registry/device_memory.hpp>
#include <opwright/registry/pieces.hpp>
#include <opwright/registry/scratch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::ort {

/// The GPU of a node that the CUDA provider runs.
struct Gpu {
  OPWRIGHT_COLD Gpu(const Api& api, const OrtKernelInfo* node)
      : allocator(nullptr, api.ReleaseAllocator) {
    OrtAllocator* found = nullptr;
    api.check(api.KernelInfoGetAllocator(node, kDeviceMemory, &found));
    allocator.reset(found);
    api.check(api.AllocatorGetInfo(found, &memory));
    api.check(api.MemoryInfoGetId(memory, &index));
  }

  Owned<OrtAllocator> allocator;
  const OrtMemoryInfo* memory = nullptr;
  int index = 0;
};

class Services {
 public:
  /// `gpu` is null on the CPU.
  Services(const Api& api, const OrtKernelContext* context, const Gpu* gpu)
      : api_(api), context_(context), gpu_(gpu) {
    if (gpu == nullptr) return;
    host_.device_index = gpu->index;
    api.check(api.KernelContext_GetGPUComputeStream(context, &host_.stream));
  }
  Services(const Services&) = delete;
  Services& operator=(const Services&) = delete;
  ~Services() {
    // The provider's arena hands a block out again only in the order of this stream.
    for (void* block : gpu_blocks_) api_.succeeds(api_.AllocatorFree(gpu_->allocator.get(), block));
  }

  const opwright_host& host() const { return host_; }

  DeviceMemory memory() const {
    return gpu_ != nullptr ? DeviceMemory::cuda(host_.stream) : DeviceMemory::cpu();
  }

  /// Device memory for this call, or null.
  void* allocate(size_t bytes) noexcept {
    if (gpu_ == nullptr) return scratch_.allocate(bytes);
    try {
      const std::lock_guard lock(gpu_mutex_);
      gpu_blocks_.reserve(gpu_blocks_.size() + 1);
      void* block = nullptr;
      api_.check(api_.KernelContext_GetScratchBuffer(context_, gpu_->memory, bytes, &block));
      if (block != nullptr) gpu_blocks_.push_back(block);
      return block;
    } catch (...) {
      return nullptr;
    }
  }

 private:
  // The C API does not tell the size of its pool, so this is an upper bound for the default one.
  static int64_t thread_count(void* /*self*/) {
    static const int64_t count = std::max(1U, std::thread::hardware_concurrency());
    return count;
  }

  static int parallel_for(void* self, int64_t count, int64_t grain, opwright_task task,
                          void* data) {
    auto& services = *static_cast<Services*>(self);
    LoopPieces pieces(count, grain, thread_count(self), task, data);
    // The pool does not take a loop from inside another.
    if (pieces.size() == 1 || services.in_loop_.exchange(true)) {
      task(data, 0, count);
      return 0;
    }
    const auto run = [](void* shared, size_t piece) {
      static_cast<const LoopPieces*>(shared)->run(static_cast<int64_t>(piece));
    };
    OrtStatus* status = services.api_.KernelContext_ParallelFor(
        services.context_, run, static_cast<size_t>(pieces.size()), /*num_batch=*/0, &pieces);
    services.in_loop_ = false;
    return services.api_.succeeds(status) ? 0 : 1;
  }

  static void* allocate_for_kernel(void* self, size_t bytes) {
    return static_cast<Services*>(self)->allocate(bytes);
  }

  const Api& api_;
  const OrtKernelContext* context_;
  const Gpu* gpu_;
  opwright_host host_{sizeof(opwright_host), this, nullptr, 0, &thread_count, &parallel_for,
                      &allocate_for_kernel};
  std::atomic<bool> in_loop_ = false;
  Scratch scratch_;
  std::mutex gpu_mutex_;
  std::vector<void*> gpu_blocks_;
};

}  // namespace detail::ort
OPWRIGHT_END_NAMESPACE
