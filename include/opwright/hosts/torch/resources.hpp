// Lends PyTorch's threads, stream and allocator to a portable kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include <opwright/base/abi.h>
#include <opwright/hosts/torch/compat.hpp>
#include <opwright/hosts/torch/factories.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Lives for one call. PyTorch's GPU allocators reuse memory in stream order, so scratch memory can
/// be freed while the kernel is still queued.
class TorchResources {
 public:
  explicit TorchResources(c10::Device device) : device_(device) {}

  opwright_host host() {
    void* stream = device_.is_cuda() ? current_cuda_stream(device_) : nullptr;
    return {sizeof(opwright_host), this,          stream,  device_.index(),
            &thread_count,         &parallel_for, &scratch};
  }

 private:
  static int64_t thread_count(void* /*self*/) {
    uint32_t count = 1;
    torch_get_num_threads(&count);
    return count;
  }

  // at::parallel_for would run on one thread unless every user compiled with -fopenmp.
  static int parallel_for(void* /*self*/, int64_t count, int64_t grain, opwright_task task,
                          void* data) {
    struct Work {
      opwright_task task;
      void* data;
    } work{task, data};
    const auto run = [](int64_t begin, int64_t end, void* shared) {
      static_cast<Work*>(shared)->task(static_cast<Work*>(shared)->data, begin, end);
    };
    return torch_parallel_for(0, count, grain, run, &work);
  }

  OPWRIGHT_COLD static void* scratch(void* shared, size_t bytes) noexcept {
    auto& self = *static_cast<TorchResources*>(shared);
    try {
      const at::Tensor block = allocate({static_cast<int64_t>(bytes)}, at::kByte, self.device_);
      const std::lock_guard lock(self.mutex_);
      push(self.blocks_, block);
      return block.mutable_data_ptr();
    } catch (...) {
      return nullptr;
    }
  }

  c10::Device device_;
  std::mutex mutex_;
  Stack blocks_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
