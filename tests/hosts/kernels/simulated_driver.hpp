#pragma once

#include <functional>
#include <vector>

/// What the simulated CUDA driver takes as a stream. Work runs only when the stream is waited for,
/// so a host that uses another stream, or reads too early, gets wrong values.
struct CUstream_st {  // NOLINT(readability-identifier-naming): CUDA's name.
  std::vector<std::function<void()>> queue;
};

extern "C" int cuStreamSynchronize(CUstream_st* stream);  // NOLINT(readability-identifier-naming)
