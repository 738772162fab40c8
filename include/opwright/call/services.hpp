// What a host does for one call. It decides nothing: the engine tells it what to allocate and copy.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <opwright/call/frame.hpp>
#include <opwright/call/gpu_driver.hpp>
#include <opwright/kernel/context.hpp>

OPWRIGHT_BEGIN_DETAIL

class Services {
 public:
  using Stream = GpuQueue;

  explicit Services(const DeviceKind& device) : device_(device) {}
  Services(const Services&) = delete;
  Services& operator=(const Services&) = delete;

  const DeviceKind& device() const { return device_; }

  // The host's settings.

  /// What becomes of a call whose results would differ from run to run. They are numbered as by
  /// `torch.get_deterministic_debug_mode`.
  enum class Varying : uint8_t { runs, warns, is_refused };
  virtual Varying varying_calls() const { return Varying::runs; }

  /// What is checked while a kernel runs.
  struct Watches {
    bool rows;           // See row_watch.hpp.
    bool writes;         // See write_watch.hpp.
    bool loops = false;  // The host gets `watch_loop`.
  };
  virtual Watches watches(const Op& op) const { return {op.is_debug, op.is_debug}; }
  virtual void watch_loop(opwright_loop_event /*event*/) {}

  // Results.

  /// Whether `allocate` may be given strides. They are dense, and count elements.
  virtual bool allocates_any_layout() const { return false; }
  /// Memory for a tensor of a result, which the host then keeps. They are asked for in order.
  virtual void* allocate(Slot result, const TensorRef& type, bool zeroed) = 0;
  /// Whether anything will read a result, once it is allocated.
  virtual bool wants(const Param& result) const { return !result.hidden; }
  /// The value of the result that counts rows. None if the graph around the call trims instead.
  virtual std::optional<int64_t> read_count(const Param& /*count*/, const void* /*data*/) {
    return std::nullopt;
  }
  virtual void trim(const Param& /*result*/, const void* /*data*/, int64_t /*rows*/) {}

  // Copies.

  /// A contiguous, aligned copy of an argument, which lasts for the call. If it broadcasts,
  /// `tensor` may repeat it to larger sizes.
  virtual void* copy_in(Slot argument, const TensorRef& tensor) = 0;
  /// Writes that copy back. It is not called for an immutable tensor.
  virtual void copy_out(Slot /*argument*/, const TensorRef& /*tensor*/, void* /*copy*/) {}
  virtual void warn(const std::string& text) {
    std::fprintf(stderr, "opwright: %s\n", text.c_str());
  }

  // What the kernel borrows, as `opwright_host` describes it, where `scratch` is called
  // `allocate`. Each may throw.

  virtual Stream stream() { return {}; }
  virtual int64_t thread_count() = 0;
  virtual void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) = 0;
  virtual void* scratch(size_t bytes) = 0;
  virtual bool can_hold() const { return false; }
  /// What keeps the arguments, their copies and the results alive.
  virtual std::shared_ptr<void> hold() { return nullptr; }

  /// Runs the kernel. A host overrides this to release a lock meanwhile, or to run a shader.
  virtual void launch(const Frame& frame) {
    const Stream queue = device_.has_stream ? stream() : Stream();
    const bool holds = can_hold();
    try {
      frame.run({sizeof(opwright_host), this, queue.handle, queue.device_index, &lend_thread_count,
                 &lend_parallel_for, &lend_scratch, nullptr, nullptr, holds ? &lend_hold : nullptr,
                 holds ? &release : nullptr, nullptr,
                 watches(frame.op()).loops ? &lend_watch_loop : nullptr});
    } catch (const Error& error) {
      // The kernel only saw that it got no memory. The host's own exception says why.
      const bool lacks_memory = std::string_view(error.what()).starts_with(kNoScratchMemory);
      if (lacks_memory && failure_) std::rethrow_exception(failure_);
      throw;
    }
  }

 protected:
  ~Services() = default;

 private:
  /// No exception may cross the C interface.
  template <class Result, class Action>
  static Result guarded(void* self, Result failed, const Action& action) noexcept {
    auto& services = *static_cast<Services*>(self);
    try {
      return action(services);
    } catch (...) {
      if (!services.has_failed_.exchange(true)) services.failure_ = std::current_exception();
      return failed;
    }
  }

  static int64_t lend_thread_count(void* self) {
    return guarded<int64_t>(self, 1, [](Services& services) { return services.thread_count(); });
  }

  static int lend_parallel_for(void* self, int64_t count, int64_t grain, opwright_task task,
                               void* data) {
    return guarded(self, 1, [&](Services& services) {
      services.parallel_for(count, grain, task, data);
      return 0;
    });
  }

  static void* lend_scratch(void* self, size_t bytes) {
    return guarded<void*>(self, nullptr,
                          [&](Services& services) { return services.scratch(bytes); });
  }

  static void lend_watch_loop(void* self, uint32_t event) {
    guarded(self, 1, [&](Services& services) {
      services.watch_loop(static_cast<opwright_loop_event>(event));
      return 0;
    });
  }

  using Held = std::shared_ptr<void>;

  static void* lend_hold(void* self) {
    return guarded<void*>(self, nullptr,
                          [](Services& services) { return new Held(services.hold()); });
  }

  static void release(void* held) { delete static_cast<Held*>(held); }

  DeviceKind device_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

OPWRIGHT_END_DETAIL
