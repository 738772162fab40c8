// Runs the threads of a GPU kernel on the CPU, one at a time.
//
// Each warp runs as far ahead of the next as barriers let it, so a missing barrier gives wrong
// results on every run. This header stays light, since each Metal shader is compiled with it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

inline constexpr unsigned kLargestWarp = 64;
inline constexpr uint64_t kWholeWarp = UINT64_MAX;

/// 32, unless the environment's EMULATED_WARP_SIZE is 64, as on AMD's GPUs.
unsigned warp_size();

struct Index {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

/// Where the running thread is.
struct Position {
  Index thread;
  Index block;
  Index block_size;
  Index blocks;
  unsigned lane = 0;
  unsigned number = 0;  // Within the block.
};

const Position& position();

/// Waits for the whole block.
void block_barrier();

/// Gives the other lanes of the warp a turn.
void let_others_run();

/// Waits for the `lanes` of the warp, and returns the `size` bytes that each gave, by its place in
/// the warp. They last until this thread next waits.
const void* share_with_warp(const void* bytes, size_t size, uint64_t lanes = kWholeWarp);

/// Runs `body(data)` once per thread, in blocks of `block_size` that the last block of each
/// dimension may not fill. Throws what a thread throws, and if threads disagree about a barrier.
void run_grid(Index threads, Index block_size, void (*body)(void*), void* data);

/// Whether the threads of a block take their turns from last to first.
void run_backwards(bool backwards);

}  // namespace emulator
