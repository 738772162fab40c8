// The CPU memory behind `ctx.scratch`.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>
#include <utility>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What `opwright_host::allocate` promises.
inline constexpr size_t kAlignment = 64;

[[noreturn]] inline void no_memory(size_t bytes, std::string_view what) {
  fail({"no memory for the ", bytes, " bytes of ", what});
}

/// Hands out memory to any thread, and frees it all at the end of the call.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    for (Header* block = last_.load(); block != nullptr;) {
      ::operator delete(std::exchange(block, block->earlier), std::align_val_t{kAlignment});
    }
  }

  /// Null if there is not that much.
  void* allocate(size_t bytes) noexcept {
    if (bytes > PTRDIFF_MAX - sizeof(Header)) return nullptr;
    void* memory =
        ::operator new(sizeof(Header) + bytes, std::align_val_t{kAlignment}, std::nothrow);
    if (memory == nullptr) return nullptr;
    auto* block = new (memory) Header;
    block->earlier = last_.exchange(block);
    return block + 1;
  }

  /// Throws instead. `what` is for the message.
  void* require(size_t bytes, std::string_view what) {
    void* memory = allocate(bytes);
    if (memory == nullptr) no_memory(bytes, what);
    return memory;
  }

 private:
  struct alignas(kAlignment) Header {
    Header* earlier;
  };

  std::atomic<Header*> last_ = nullptr;
};

OPWRIGHT_END_DETAIL
