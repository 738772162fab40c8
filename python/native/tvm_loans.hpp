// What a host lends to TVM's code during a call: threads and memory.
#pragma once

#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <opwright/call/scratch.hpp>

#include "tvm_abi.hpp"

OPWRIGHT_BEGIN_DETAIL
namespace tvm {

/// What each task of a parallel loop is told.
struct Group {
  void* barrier;
  int32_t tasks;
};

using Task = int (*)(int task, Group* group, void* data);

/// One parallel loop, on the threads of a host.
class Loop {
 public:
  Loop(Task task, void* data, int tasks)
      : task_(task), data_(data), group_{this, tasks}, barrier_(tasks) {}

  /// Gives 0, or raises a task's error on this thread and gives -1.
  int run(const opwright_host& host) {
    const auto work = [](void* self, int64_t /*begin*/, int64_t /*end*/) {
      auto& loop = *static_cast<Loop*>(self);
      for (int task = loop.next_++; task < loop.group_.tasks; task = loop.next_++) {
        loop.run_task(task);
      }
    };
    const int status = host.parallel_for(host.self, group_.tasks, 1, work, this);
    for (std::thread& helper : helpers_) helper.join();
    if (error_ != nullptr) {
      runtime->raise(error_);
      runtime->release(error_);
    }
    return status != 0 || has_failed_ ? -1 : 0;
  }

  /// The loop whose task this thread runs, or null.
  static Loop* current() { return running; }

  /// Waits for all other tasks. A host may have fewer threads than there are tasks, so each task
  /// that has not started gets a thread of its own.
  void meet() {
    for (int task = next_.exchange(group_.tasks); task < group_.tasks; ++task) {
      try {
        helpers_.emplace_back(&Loop::run_task, this, task);
      } catch (const std::exception&) {
        has_failed_ = true;
        barrier_.arrive_and_drop();
      }
    }
    barrier_.arrive_and_wait();
  }

 private:
  void run_task(int task) {
    Loop* const outer = std::exchange(running, this);
    // An error belongs to the thread that has raised it.
    if (task_(task, &group_, data_) != 0 && !has_failed_.exchange(true)) {
      runtime->take_error(&error_);
    }
    running = outer;
    barrier_.arrive_and_drop();  // Nobody waits for a task that has ended.
  }

  static inline thread_local Loop* running = nullptr;

  Task task_;
  void* data_;
  Group group_;
  std::barrier<> barrier_;
  std::atomic<int> next_ = 0;
  std::atomic<bool> has_failed_ = false;
  ErrorObject* error_ = nullptr;
  std::vector<std::thread> helpers_;  // Only the first task to reach a barrier adds any.
};

/// While this lives, TVM's code on this thread has the host's stream, memory and threads.
class Loans {
 public:
  Loans(const opwright_host& host, dl::Device device)
      : host_(host), device_(device), outer_(std::exchange(current, this)) {
    runtime->set_allocator(&allocate, 0, &outer_allocator_);
    if (is_gpu()) set_stream(host.stream, &outer_stream_);
  }
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans() {
    if (is_gpu()) set_stream(outer_stream_, nullptr);
    runtime->set_allocator(outer_allocator_, 0, nullptr);
    current = outer_;
  }

  /// For the modules that TVM loads or compiles from now on.
  static void offer_threads(const std::string& tvm_runtime) {
    const SharedLibrary library(tvm_runtime);
    library.require("TVMBackendParallelLaunch", tvms_launch);
    library.require("TVMBackendParallelBarrier", tvms_barrier);
    runtime->provide("__TVMBackendParallelLaunch", reinterpret_cast<void*>(&launch));
    runtime->provide("__TVMBackendParallelBarrier", reinterpret_cast<void*>(&barrier));
  }

 private:
  /// A tensor that a function has asked for. On the CPU it owns its memory, so it may be kept.
  struct Workspace : dl::ManagedTensorVersioned {
    std::vector<int64_t> sizes;
    Scratch cpu_memory;
  };

  bool is_gpu() const { return device_.device_type != dl::kCpu; }

  void set_stream(void* stream, void** before) const {
    runtime->set_stream(device_.device_type, device_.device_id, stream, before);
  }

  static int launch(Task task, void* data, int tasks) {
    if (current == nullptr) return tvms_launch(task, data, tasks);
    const opwright_host& host = current->host_;
    if (tasks == 0) tasks = static_cast<int>(host.thread_count(host.self));
    return Loop(task, data, tasks).run(host);
  }

  static int barrier(int task, Group* group) {
    Loop* loop = Loop::current();
    if (loop == nullptr || loop != group->barrier) return tvms_barrier(task, group);
    loop->meet();
    return 0;
  }

  static int allocate(dl::Tensor* model, dl::ManagedTensorVersioned** made, void* context,
                      SetError set_error) {
    try {
      if (current == nullptr) fail({"opwright lends memory only during a call"});
      *made = current->workspace_like(*model).release();
      return 0;
    } catch (const std::exception& error) {
      set_error(context, "RuntimeError", error.what());
      return -1;
    }
  }

  std::unique_ptr<Workspace> workspace_like(const dl::Tensor& model) const {
    const bool is_on_cpu = model.device.device_type == dl::kCpu;
    if (!is_on_cpu && model.device != device_) {
      fail({"it asks for memory on ", model.device.str(), ", but runs on ", device_.str()});
    }
    auto own = std::make_unique<Workspace>();
    own->sizes.assign(model.shape, model.shape + model.ndim);
    const size_t bytes = byte_count(own->sizes, (model.dtype.bits * model.dtype.lanes + 7) / 8);
    void* data = is_on_cpu ? own->cpu_memory.allocate(bytes) : host_.allocate(host_.self, bytes);
    if (data == nullptr && bytes != 0) no_memory(bytes, "a workspace");
    own->version = {dl::kMajorVersion, 0};
    own->dl_tensor = {data, model.device, model.ndim, model.dtype, own->sizes.data(), nullptr, 0};
    own->deleter = [](dl::ManagedTensorVersioned* self) { delete static_cast<Workspace*>(self); };
    return own;
  }

  static inline thread_local const Loans* current = nullptr;
  static inline int (*tvms_launch)(Task task, void* data, int tasks) = nullptr;
  static inline int (*tvms_barrier)(int task, Group* group) = nullptr;

  const opwright_host& host_;
  dl::Device device_;
  const Loans* outer_;
  Allocate outer_allocator_ = nullptr;
  void* outer_stream_ = nullptr;
};

}  // namespace tvm
OPWRIGHT_END_DETAIL
