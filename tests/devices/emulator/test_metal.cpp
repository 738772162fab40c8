// What a Metal shader is given, and the mistakes that the emulator must catch.
#include <gmock/gmock.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/opwright.hpp>

#include "host.hpp"

using opwright::In, opwright::InOut, opwright::Out;

// Only the signatures of these two matter.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, performance-unnecessary-value-param)
OPWRIGHT_CPU_KERNEL(echo, (int64_t size, In<float, "... n 2"> x, Out<float, "size"> out, bool flag,
                           double real, std::vector<int64_t> list, std::optional<double> limit,
                           std::optional<In<float, "k">> bias)) {}
OPWRIGHT_CPU_KERNEL(fill, (InOut<float, "m n"> x)) {}
// NOLINTEND(misc-unused-parameters, performance-unnecessary-value-param)

namespace emulator {
namespace {

using testing::Each, testing::ElementsAre, testing::HasSubstr;

constexpr opwright_dtype kFloat = OPWRIGHT_FLOAT32;

OPWRIGHT_LIBRARY(shaders, m) {
  m.def(echo).mps(R"(
    #pragma opwright echo threads(1) group(1)
    kernel void echo(constant long& size [[buffer(0)]], device const float* x [[buffer(1)]],
                     device float* out [[buffer(2)]], constant bool& flag [[buffer(3)]],
                     constant float& real [[buffer(4)]], constant long* list [[buffer(5)]],
                     constant float& limit [[buffer(6)]], device const float* bias [[buffer(7)]],
                     constant Call& call [[buffer(8)]]) {
      const long values[] = {size, call.size, call.leading, call.n, call.k, flag,
                             call.list_count, call.has_limit, call.has_bias};
      for (long value : values) *out++ = value;
      *out++ = x[1] + real + limit;
      *out++ = call.list_count > 0 ? list[call.list_count - 1] : -1;
      *out++ = call.has_bias ? bias[call.k - 1] : -1;
    })",
                  "echo");
}

/// Defines a new op with the signature of `fill`, and returns its name.
std::string fill_with(const std::string& source) {
  static int count = 0;
  const std::string space = "fill" + std::to_string(++count);
  opwright::define(space, [&](opwright::Library& m) { m.def(::fill).mps(source, "fill"); });
  return space + "::fill";
}

std::string error_with(const std::string& pragma) {
  return error_of(fill_with(pragma + "\nkernel void fill() {}"), "MPS", {Array(kFloat, {2, 2})});
}

Arguments echo_arguments(double real, const std::vector<int64_t>& list, bool optionals) {
  const Array x(kFloat, {2, 3, 5, 2}, std::vector<double>(60, 100));
  if (!optionals) return {int64_t{12}, x, false, real, list, std::nullopt, std::nullopt};
  return {int64_t{12}, x, true, real, list, 20.0, Array(kFloat, {3}, {1, 2, 9})};
}

TEST(MetalBinding, FollowsTheSignature) {
  EXPECT_THAT(call("shaders::echo", "MPS", echo_arguments(0.5, {4, -8}, true))[0].values(),
              ElementsAre(12, 12, 6, 5, 3, 1, 2, 1, 1, 120.5, -8, 9));
  EXPECT_THAT(call("shaders::echo", "MPS", echo_arguments(0.5, {}, false))[0].values(),
              ElementsAre(12, 12, 6, 5, 0, 0, 0, 0, 0, 100.5, -1, -1));
}

TEST(MetalBinding, RefusesValuesThatDoNotFit) {
  EXPECT_THAT(error_of("shaders::echo", "MPS", echo_arguments(1e300, {}, false)),
              HasSubstr("real: the value does not fit in float32"));
  EXPECT_THAT(error_of("shaders::echo", "MPS", echo_arguments(0, std::vector<int64_t>(513), false)),
              HasSubstr("list: Metal takes a list of up to 4096 bytes"));
}

TEST(MetalGrid, IsOneThreadPerWrittenElementByDefault) {
  const std::string op = fill_with(R"(
    #pragma opwright another threads(1) group(1)
    kernel void fill(device float* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
      x[i] = 7;
    })");
  EXPECT_THAT(call(op, "MPS", {Array(kFloat, {3, 101})})[0].values(), Each(7));
}

TEST(MetalGrid, AWrongPragmaIsAnError) {
  for (const char* grid : {"", "threads(n)", "threads(n, m) group(8)", "threads(n) group(8, 8)",
                           "threads(n) group(0)", "threads(1, 1, 1, 1) group(1, 1, 1, 1)"}) {
    EXPECT_THAT(error_with(std::string("#pragma opwright fill ") + grid), HasSubstr("cannot read"));
  }
  EXPECT_THAT(error_with("#pragma opwright fill threads(rows) group(8)"),
              HasSubstr("names rows, which is in no shape text"));
  EXPECT_THAT(error_with("#pragma opwright fill threads(n, m) group(64, 32)"),
              HasSubstr("at most 1024 threads"));
  EXPECT_THAT(error_with("#pragma opwright fill threads(4294967296) group(1)"),
              HasSubstr("counts threads in 32 bits"));
}

/// Reverses a row of 64 through threadgroup memory.
std::vector<double> reversed_with(const std::string& barrier) {
  const std::string op = fill_with(R"(
    #pragma opwright fill threads(n) group(64)
    kernel void fill(device float* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
      threadgroup float row[64];
      row[i] = 7;)" + barrier + "x[i] = row[63 - i]; }");
  return call(op, "MPS", {Array(kFloat, {1, 64})})[0].values();
}

TEST(MetalEmulator, CatchesAMissingBarrier) {
  EXPECT_THAT(reversed_with("threadgroup_barrier(mem_flags::mem_threadgroup);"), Each(7));
  EXPECT_THAT(reversed_with(""), testing::Not(Each(7)));
}

TEST(MetalEmulatorDeathTest, CatchesAnOverrun) {
  const std::string op = fill_with(R"(
    #pragma opwright fill threads(n) group(8)
    kernel void fill(device float* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
      x[i] = 7;
    })");
  EXPECT_THAT(call(op, "MPS", {Array(kFloat, {1, 16})})[0].values(), Each(7));
  EXPECT_DEATH(call(op, "MPS", {Array(kFloat, {1, 15})}), "heap-buffer-overflow");
}

}  // namespace
}  // namespace emulator
