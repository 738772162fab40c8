// Runs a loop on the host's threads without letting an exception into the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <type_traits>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/kernel/atomic.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end);

/// Stores cannot alias a local copy of a body, so its captured views stay in registers.
template <class Body>
using LocalCopy = std::conditional_t<std::is_trivially_copyable_v<Body>, const Body, const Body&>;

class CpuLoop {
 public:
  /// Covers [0, count), and rethrows the first exception of any worker.
  OPWRIGHT_DETAIL_NO_INLINE static void run(const opwright_host& host, int64_t count, int64_t grain,
                                            RangeFunction function, const void* body) {
    if (count <= grain) return function(body, 0, count);
    CpuLoop loop(function, body);
    const int status = host.parallel_for(host.self, count, grain, &CpuLoop::work, &loop);
    if (loop.error_) std::rethrow_exception(loop.error_);
    if (status != 0) throw Error("the host's thread pool failed");
  }

  /// Hands rows, or a loop of one, to a host that checks their rules.
  OPWRIGHT_DETAIL_NO_INLINE static void run_watched(const opwright_host& host,
                                                    opwright_row_work_kind kind, int64_t count,
                                                    RangeFunction function, const void* body,
                                                    const void* result = nullptr,
                                                    size_t result_bytes = 0) {
    CpuLoop loop(function, body);
    const opwright_row_work watched{sizeof(watched), kind,         count,
                                    &CpuLoop::work,  &loop,        OPWRIGHT_DETAIL_STACK_POSITION(),
                                    result,          result_bytes, &has_used_atomics};
    host.watch_rows(host.self, &watched);
    if (loop.error_) std::rethrow_exception(loop.error_);
  }

 private:
  CpuLoop(RangeFunction function, const void* body) : function_(function), body_(body) {}

  static void work(void* self, int64_t begin, int64_t end) noexcept {
    auto& loop = *static_cast<CpuLoop*>(self);
    if (load_shared(loop.failed_)) return;
    try {
      loop.function_(loop.body_, begin, end);
    } catch (...) {
      if (!exchange_shared(loop.failed_, true)) {
        loop.error_ = std::current_exception();
      }
    }
  }

  RangeFunction function_;
  const void* body_;
  bool failed_ = false;
  std::exception_ptr error_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
