// Compiles a loop for each width of vectors, and picks one at run time.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Loops run in blocks of this many elements, which fill whole vectors of every width. GCC then
/// vectorises them at -O2 too, and a sum has the same order on every processor.
inline constexpr int64_t kBlock = 32;

/// `count`, cut to whole blocks.
constexpr int64_t whole_blocks(int64_t count) {
  return static_cast<int64_t>(static_cast<uint64_t>(count) / kBlock * kBlock);
}

/// In order of width. `baseline` is what the compiler's flags allow, which is NEON on arm64.
enum class Vectors : uint8_t { baseline, avx2, avx512 };

inline Vectors processor_vectors() {
#ifdef OPWRIGHT_DETAIL_TARGET
  if (!OPWRIGHT_DETAIL_CPU_HAS("avx2") || !OPWRIGHT_DETAIL_CPU_HAS("fma")) return Vectors::baseline;
  const bool has_avx512 = OPWRIGHT_DETAIL_CPU_HAS("avx512vl") &&
                          OPWRIGHT_DETAIL_CPU_HAS("avx512bw") &&
                          OPWRIGHT_DETAIL_CPU_HAS("avx512dq");
  return has_avx512 ? Vectors::avx512 : Vectors::avx2;
#else
  return Vectors::baseline;
#endif
}

OPWRIGHT_OUT_OF_LINE inline Vectors allowed_vectors() {
  const char* setting = std::getenv("OPWRIGHT_VECTORS");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name.empty() || name == "avx512") return processor_vectors();
  if (name == "baseline") return Vectors::baseline;
  if (name != "avx2") fail({"OPWRIGHT_VECTORS is ", name, ", not baseline, avx2 or avx512"});
  return processor_vectors() == Vectors::baseline ? Vectors::baseline : Vectors::avx2;
}

/// The processor's widest, unless the environment allows less.
inline Vectors widest_vectors() {
  static const Vectors widest = allowed_vectors();
  return widest;
}

/// Whether the processor has what nearly all of its architecture have.
inline bool has_usual_vectors() {
#ifdef OPWRIGHT_DETAIL_TARGET
  return widest_vectors() != Vectors::baseline;
#else
  return true;
#endif
}

/// Copies of `Loop`, each with all that it calls inlined and compiled for one instruction set.
template <auto Loop>
class Clones;

template <class... Args, void (*Loop)(Args...)>
class Clones<Loop> {
 public:
  using Function = void (*)(Args...);

#ifdef OPWRIGHT_DETAIL_TARGET
  /// It may fuse a multiplication with an addition.
  static Function widest() {
    if (widest_vectors() == Vectors::avx512) return &avx512;
    return widest_vectors() == Vectors::avx2 ? &avx2 : &without_avx2;
  }

  /// It gives the same results on every processor. That rules out AVX-512, which always may fuse.
  static Function widest_exact() { return has_usual_vectors() ? &avx2_unfused : Loop; }

  /// For a loop that is worth only one copy. It needs `has_usual_vectors()`.
  static Function usual() { return &avx2; }

 private:
  OPWRIGHT_DETAIL_FLATTEN static void without_avx2(Args... args) { Loop(args...); }
  OPWRIGHT_DETAIL_TARGET("avx2") static void avx2_unfused(Args... args) { Loop(args...); }
  OPWRIGHT_DETAIL_TARGET("avx2,fma") static void avx2(Args... args) { Loop(args...); }
  OPWRIGHT_DETAIL_TARGET("fma,avx512vl,avx512bw,avx512dq") static void avx512(Args... args) {
    Loop(args...);
  }
#else
  static Function widest() { return &baseline; }
  static Function widest_exact() { return Loop; }
  static Function usual() { return &baseline; }

 private:
  OPWRIGHT_DETAIL_FLATTEN static void baseline(Args... args) { Loop(args...); }
#endif
};

OPWRIGHT_END_DETAIL
