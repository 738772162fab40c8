#include "simulated_driver.hpp"

#include <cstddef>
#include <cstring>

#include <opwright/call/gpu_driver.hpp>

namespace {

thread_local void* context = nullptr;
constexpr int kNoContext = 201;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
extern "C" int cuCtxGetCurrent(void** current) {
  *current = context;
  return 0;
}

extern "C" int cuDevicePrimaryCtxRetain(void** primary, int /*device*/) {
  static char only;
  *primary = &only;
  return 0;
}

extern "C" int cuCtxSetCurrent(void* current) {
  context = current;
  return 0;
}

extern "C" int cuMemcpy2DAsync_v2(const void* given, CUstream_st* stream) {
  stream->queue.emplace_back([copy = *static_cast<const opwright::detail::CudaRowCopy*>(given)] {
    for (size_t r = 0; r < copy.count; ++r) {
      std::memcpy(static_cast<char*>(const_cast<void*>(copy.to.device)) + r * copy.to.pitch,
                  static_cast<const char*>(copy.from.device) + r * copy.from.pitch, copy.bytes);
    }
  });
  return 0;
}

extern "C" int cuMemsetD8Async(void* data, unsigned char value, size_t bytes, CUstream_st* stream) {
  if (context == nullptr) return kNoContext;
  stream->queue.emplace_back([=] { std::memset(data, value, bytes); });
  return 0;
}

extern "C" int cuMemcpyAsync(void* to, const void* from, size_t bytes, CUstream_st* stream) {
  stream->queue.emplace_back([=] { std::memcpy(to, from, bytes); });
  return 0;
}

extern "C" int cuStreamSynchronize(CUstream_st* stream) {
  for (const auto& work : stream->queue) work();
  stream->queue.clear();
  return 0;
}
// NOLINTEND(readability-identifier-naming)
