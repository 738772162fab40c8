// Fills and copies of the hosts that have only a GPU's driver, on a simulated one.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <opwright/call/device_memory.hpp>

#include "simulated_driver.hpp"

namespace {

namespace ow = opwright::detail;
using Sizes = std::vector<int64_t>;

/// Broadcasts a tensor, compares each element, and returns the number of copies that took.
size_t copies_to_broadcast(const Sizes& own, const Sizes& sizes) {
  std::vector<int32_t> source(ow::element_count(own));
  std::iota(source.begin(), source.end(), 0);
  const ow::Repeated repeated(
      {.dtype = OPWRIGHT_INT32, .sizes = own, .data = reinterpret_cast<std::byte*>(source.data())},
      sizes);
  std::vector<int32_t> packed(ow::element_count(sizes), -1);
  CUstream_st stream;
  ow::DeviceMemory(false, ow::kCuda, {&stream}).pack(packed.data(), repeated.tensor());
  const size_t copies = stream.queue.size();
  cuStreamSynchronize(&stream);

  std::vector<int32_t> expected(packed.size());
  for (int64_t flat = 0; flat < std::ssize(expected); ++flat) {
    int64_t rest = flat;
    for (size_t d = sizes.size(); d-- > 0; rest /= sizes[d]) {
      expected[flat] += static_cast<int32_t>(rest % sizes[d] * repeated.tensor().stride(d));
    }
  }
  EXPECT_EQ(packed, expected) << ow::sizes_text(own) << " to " << ow::sizes_text(sizes);
  return copies;
}

TEST(DeviceMemory, BroadcastsByDoubling) {
  EXPECT_EQ(copies_to_broadcast({256, 1, 4}, {256, 512, 4}), 10U);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 300; ++trial) {
    Sizes own;
    Sizes sizes;
    for (size_t rank = random() % 6; rank > 0; --rank) {
      sizes.push_back(static_cast<int64_t>(1 + random() % 5));
      own.push_back(random() % 2 == 0 ? 1 : sizes.back());
    }
    copies_to_broadcast(own, sizes);
  }
}

TEST(DeviceMemory, GivesANewThreadAContext) {
  CUstream_st stream;
  char byte = 1;
  std::thread([&] {
    EXPECT_NO_THROW(ow::DeviceMemory(false, ow::kCuda, {&stream}).zero(&byte, 1));
  }).join();
  cuStreamSynchronize(&stream);
  EXPECT_EQ(byte, 0);
}

}  // namespace
