// The services for arrays in the CPU's memory, all but their results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include <opwright/call/scratch.hpp>
#include <opwright/call/services.hpp>
#include <opwright/hosts/dlpack/copy.hpp>
#include <opwright/hosts/dlpack/thread_pool.hpp>

OPWRIGHT_BEGIN_DETAIL

class CpuArrayServices : public Services {
 public:
  CpuArrayServices() : Services(kCpu) {}

  std::optional<int64_t> read_count(const Param& /*count*/, const void* data) final {
    return *static_cast<const int64_t*>(data);
  }

  void* copy_in(Slot argument, const TensorRef& array) final {
    if (!copies_) copies_ = std::make_shared<Scratch>();
    void* copy = copies_->require(array.bytes(), argument.param.name);
    copy_elements(array, static_cast<std::byte*>(copy), Direction::pack);
    return copy;
  }

  void copy_out(Slot /*argument*/, const TensorRef& array, void* copy) final {
    copy_elements(array, static_cast<std::byte*>(copy), Direction::unpack);
  }

  int64_t thread_count() final { return ThreadPool::thread_count(); }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) final {
    ThreadPool::parallel_for(count, grain, task, data);
  }

  void* scratch(size_t bytes) final { return memory_.allocate(bytes); }

 protected:
  ~CpuArrayServices() = default;

  const std::shared_ptr<Scratch>& copies() const { return copies_; }

 private:
  Scratch memory_;
  std::shared_ptr<Scratch> copies_;
};

OPWRIGHT_END_DETAIL
