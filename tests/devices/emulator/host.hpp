// A small host that calls this program's ops on the CPU or on an emulated GPU.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <opwright/abi.h>

namespace emulator {

/// Each has an allocation of exactly its size, so AddressSanitizer sees any step beyond it.
class Array {
 public:
  /// Filled with ones in every bit, which is NaN for floats.
  Array(opwright_dtype dtype, std::vector<int64_t> sizes);
  Array(opwright_dtype dtype, std::vector<int64_t> sizes, const std::vector<double>& values);

  /// Uniform in [-1, 1) for floats, and in [0, 256) for integers.
  static Array random(opwright_dtype dtype, std::vector<int64_t> sizes);

  std::vector<double> values() const;

  opwright_dtype dtype;
  std::vector<int64_t> sizes;
  std::vector<std::byte> bytes;
};

using Arrays = std::vector<Array>;
using Argument =
    std::variant<std::nullopt_t, Array, Arrays, bool, int64_t, double, std::vector<int64_t>>;
using Arguments = std::vector<Argument>;

/// What the host passes as the current stream.
void* current_stream();

/// Returns all results, hidden ones too, and then the mutated arguments. `device` is "CPU", "CUDA"
/// or "MPS". Arguments that are left out take their defaults.
Arrays call(const std::string& op, const std::string& device, Arguments arguments);

/// The message that `call` throws, or "no error".
std::string error_of(const std::string& op, const std::string& device, const Arguments& arguments);

/// Compares with the CPU kernel, with the threads of each block run forwards and then backwards.
/// The tolerance is that of each result's dtype, unless one is given.
testing::AssertionResult matches_cpu(const std::string& op, const std::string& device,
                                     const Arguments& arguments,
                                     std::optional<double> tolerance = std::nullopt);

}  // namespace emulator
