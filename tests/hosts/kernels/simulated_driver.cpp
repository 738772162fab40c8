#include "simulated_driver.hpp"

#include <cstddef>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
extern "C" int cuMemsetD8Async(void* data, unsigned char value, size_t bytes, CUstream_st* stream) {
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
