#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

/// Blends each token of `x` with the one before it, by a weight for each channel.
void launch_token_shift(const float* x, const float* mix, float* out, int64_t tokens,
                        int64_t channels, cudaStream_t stream);
