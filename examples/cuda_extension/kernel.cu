// The kernel knows neither PyTorch nor opwright, and the port leaves it as it is.
#include "launch.hpp"

namespace {

constexpr int kThreads = 256;

__global__ void token_shift(const float* x, const float* mix, float* out, int64_t count,
                            int64_t channels) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= count) return;
  const float before = i < channels ? 0 : x[i - channels];
  out[i] = before + mix[i % channels] * (x[i] - before);
}

}  // namespace

void launch_token_shift(const float* x, const float* mix, float* out, int64_t tokens,
                        int64_t channels, cudaStream_t stream) {
  const int64_t count = tokens * channels;
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
  token_shift<<<blocks, kThreads, 0, stream>>>(x, mix, out, count, channels);
}
