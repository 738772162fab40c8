#include "scheduler.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <exception>
#include <stdexcept>
#include <utility>
#include <vector>

// AddressSanitizer's interface. Not every tool that reads this file has its header.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void __sanitizer_start_switch_fiber(void** frames, const void* stack, size_t bytes);
void __sanitizer_finish_switch_fiber(void* frames, const void** old_stack, size_t* old_bytes);
void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);

// Frames must stay on the fibers' own stacks.
const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace emulator {
namespace {

enum class State : uint8_t { ready, at_warp_barrier, at_block_barrier, done };

/// A GPU thread. It keeps its stack from block to block.
struct Fiber {
  static constexpr size_t kStackBytes = size_t{96} << 10U;

  std::vector<char> stack = std::vector<char>(kStackBytes);
  ucontext_t context{};
  Position position;
  State state = State::done;
  // At a barrier of its warp: whom it waits for, and what it gives them.
  uint64_t partners = 0;
  const void* offer = nullptr;
  size_t offer_bytes = 0;
};

class Scheduler {
 public:
  void run_block(Position first, Index size, void (*body)(void*), void* data) {
    body_ = body;
    data_ = data;
    count_ = size.x * size.y * size.z;
    if (fibers_.size() < count_) fibers_.resize(count_);
    for (unsigned number = 0; number < count_; ++number) {
      first.thread = {number % size.x, number / size.x % size.y, number / size.x / size.y};
      first.lane = number % warp_size();
      first.number = number;
      prepare(fibers_[number], first);
    }
    const unsigned warps = (count_ + warp_size() - 1) / warp_size();
    do {
      for (unsigned turn = 0; turn < warps; ++turn) run_warp(in_order(turn, warps));
    } while (release_block());
    for (unsigned number = 0; number < count_; ++number) {
      if (fibers_[number].state != State::done) {
        throw std::runtime_error("some threads wait at a barrier that others never reach");
      }
    }
  }

  const Position& position() const { return running_->position; }

  void pause(State state) {
    running_->state = state;
    __sanitizer_start_switch_fiber(nullptr, home_stack_, home_stack_bytes_);
    swapcontext(&running_->context, &home_);
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  }

  const void* share_with_warp(const void* bytes, size_t size, uint64_t lanes) {
    if (size > kMostShared) throw std::logic_error("too many bytes to share");
    if ((lanes >> position().lane & 1U) == 0) throw std::runtime_error("a lane is not in its mask");
    running_->partners = lanes;
    running_->offer = bytes;
    running_->offer_bytes = size;
    pause(State::at_warp_barrier);
    return shared_.data();
  }

  bool backwards = false;

 private:
  static constexpr size_t kMostShared = 32;

  static void start();

  static void prepare(Fiber& fiber, const Position& position) {
    fiber.position = position;
    fiber.state = State::ready;
    // Its last run never returned, and left red zones behind.
    __asan_unpoison_memory_region(fiber.stack.data(), fiber.stack.size());
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = fiber.stack.data();
    fiber.context.uc_stack.ss_size = fiber.stack.size();
    makecontext(&fiber.context, &start, 0);
    // Or AddressSanitizer would forget the stack's red zones at each switch.
    fiber.context.uc_stack = {};
  }

  unsigned in_order(unsigned turn, unsigned count) const {
    return backwards ? count - 1 - turn : turn;
  }

  void run_warp(unsigned warp) {
    const unsigned first = warp * warp_size();
    const unsigned lanes = std::min(warp_size(), count_ - first);
    for (bool any_ready = true; any_ready;) {
      any_ready = false;
      for (unsigned turn = 0; turn < lanes; ++turn) {
        Fiber& fiber = fibers_[first + in_order(turn, lanes)];
        if (fiber.state == State::ready) resume(fiber);
        any_ready = any_ready || fiber.state == State::ready;
      }
      any_ready = any_ready || release_partners(first, lanes);
    }
  }

  void resume(Fiber& fiber) {
    running_ = &fiber;
    void* frames = nullptr;
    __sanitizer_start_switch_fiber(&frames, fiber.stack.data(), fiber.stack.size());
    swapcontext(&home_, &fiber.context);
    __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  /// Lets the first group of a warp go on whose lanes all wait for each other.
  bool release_partners(unsigned first, unsigned lanes) {
    for (unsigned turn = 0; turn < lanes; ++turn) {
      const Fiber& asking = fibers_[first + in_order(turn, lanes)];
      const uint64_t partners = asking.partners;
      bool all_wait = asking.state == State::at_warp_barrier;
      const auto for_partners = [&](const auto& visit) {
        for (unsigned lane = 0; lane < lanes && all_wait; ++lane) {
          if ((partners >> lane & 1U) != 0) visit(fibers_[first + lane], lane);
        }
      };
      for_partners([&](const Fiber& fiber, unsigned /*lane*/) {
        all_wait = fiber.state == State::at_warp_barrier && fiber.partners == partners;
      });
      for_partners([&](Fiber& fiber, unsigned lane) {
        std::memcpy(shared_.data() + lane * fiber.offer_bytes, fiber.offer, fiber.offer_bytes);
        fiber.state = State::ready;
      });
      if (all_wait) return true;
    }
    return false;
  }

  /// Lets the block go on if all of it waits.
  bool release_block() {
    for (unsigned number = 0; number < count_; ++number) {
      if (fibers_[number].state != State::at_block_barrier) return false;
    }
    for (unsigned number = 0; number < count_; ++number) fibers_[number].state = State::ready;
    return true;
  }

  std::deque<Fiber> fibers_;
  unsigned count_ = 0;
  Fiber* running_ = nullptr;
  void (*body_)(void*) = nullptr;
  void* data_ = nullptr;
  std::exception_ptr error_;
  ucontext_t home_{};
  const void* home_stack_ = nullptr;
  size_t home_stack_bytes_ = 0;
  alignas(16) std::array<char, kMostShared * kLargestWarp> shared_{};
};

Scheduler scheduler;

void Scheduler::start() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.home_stack_, &scheduler.home_stack_bytes_);
  try {
    scheduler.body_(scheduler.data_);
  } catch (...) {
    scheduler.error_ = std::current_exception();
  }
  scheduler.pause(State::done);
}

}  // namespace

const Position& position() { return scheduler.position(); }

void block_barrier() { scheduler.pause(State::at_block_barrier); }

void let_others_run() { scheduler.pause(State::ready); }

unsigned warp_size() {
  static const char* const setting = std::getenv("EMULATED_WARP_SIZE");
  static const unsigned lanes = setting != nullptr ? std::stoul(setting) : 32;
  return lanes;
}

const void* share_with_warp(const void* bytes, size_t size, uint64_t lanes) {
  return scheduler.share_with_warp(bytes, size, lanes);
}

void run_backwards(bool backwards) { scheduler.backwards = backwards; }

void run_grid(Index threads, Index block_size, void (*body)(void*), void* data) {
  const auto blocks_in = [](unsigned count, unsigned size) { return (count + size - 1) / size; };
  Position at;
  at.block_size = block_size;
  at.blocks = {blocks_in(threads.x, block_size.x), blocks_in(threads.y, block_size.y),
               blocks_in(threads.z, block_size.z)};
  for (at.block.z = 0; at.block.z < at.blocks.z; ++at.block.z) {
    for (at.block.y = 0; at.block.y < at.blocks.y; ++at.block.y) {
      for (at.block.x = 0; at.block.x < at.blocks.x; ++at.block.x) {
        const Index size{std::min(block_size.x, threads.x - at.block.x * block_size.x),
                         std::min(block_size.y, threads.y - at.block.y * block_size.y),
                         std::min(block_size.z, threads.z - at.block.z * block_size.z)};
        scheduler.run_block(at, size, body, data);
      }
    }
  }
}

}  // namespace emulator
