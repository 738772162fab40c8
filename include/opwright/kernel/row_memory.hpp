// The memory behind `row.local`.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/base/error.hpp>
#include <opwright/kernel/gpu_runtime.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Hands out the parts of one row's memory.
class RowMemory {
 public:
  // The eight rows of a block then fit in the shared memory of any GPU.
  static constexpr int64_t kBytes = 4096;
  static constexpr int64_t kAlignment = 16;

  struct alignas(kAlignment) Block {
    std::byte bytes[kBytes];  // NOLINT(modernize-avoid-c-arrays)
  };

  template <class T>
  OPWRIGHT_HD T* take(Block& block, int64_t count) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    constexpr auto kStep = static_cast<int64_t>(alignof(T));
    const int64_t start = (used_ + kStep - 1) / kStep * kStep;
    if (count < 0 || count > (kBytes - start) / kSize) refuse();
    used_ = start + count * kSize;
    return reinterpret_cast<T*>(block.bytes + start);
  }

 private:
  OPWRIGHT_HD static void refuse() {
    constexpr const char* kMessage =
        "row.local gives a row from 0 to 4096 bytes in all. For more, use ctx.scratch";
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
    OPWRIGHT_DETAIL_FAIL_ON_DEVICE(kMessage, "opwright", "row.local");
#else
    fail({kMessage});
#endif
  }

  int64_t used_ = 0;
};

OPWRIGHT_END_DETAIL
