// Tells the compiler where inlining and optimising pay. No kernel is compiled with less effort.
#pragma once

// For code that must not cost a stack frame.
#define OPWRIGHT_ALWAYS_INLINE __attribute__((always_inline))

// For code with several callers, so that it is compiled once.
#define OPWRIGHT_NOINLINE __attribute__((noinline))

// For a host's code on the path of a call. It is checks and calls with hardly a loop, so the passes
// that take the longest find little to improve.
#define OPWRIGHT_GLUE OPWRIGHT_NOINLINE OPWRIGHT_DETAIL_OPTIMIZE(OPWRIGHT_DETAIL_NO_SLOW_PASSES)

// For code that runs once per definition, while tracing, or in rare cases. That is most of a host,
// and `cold` alone would save none of the passes.
#define OPWRIGHT_COLD                                                                            \
  __attribute__((cold, noinline)) OPWRIGHT_DETAIL_OPTIMIZE("O1", OPWRIGHT_DETAIL_NO_SLOW_PASSES, \
                                                           OPWRIGHT_DETAIL_NO_FINE_TUNING)

#define OPWRIGHT_DETAIL_NO_SLOW_PASSES                                                      \
  "no-tree-pta", "no-tree-dominator-opts", "no-thread-jumps", "no-tree-vrp", "no-tree-pre", \
      "no-code-hoisting", "no-gcse", "no-tree-loop-optimize", "no-move-loop-invariants",    \
      "no-rerun-cse-after-loop", "no-tree-vectorize", "no-schedule-insns2",                 \
      "no-expensive-optimizations"

// What remains of -O1 still inlines and drops dead code, which saves more time than it takes.
#define OPWRIGHT_DETAIL_NO_FINE_TUNING                                                            \
  "no-tree-fre", "no-tree-sra", "no-tree-dse", "no-dse", "no-forward-propagate", "no-ipa-modref", \
      "no-tree-reassoc", "no-tree-slsr", "no-tree-sink", "no-if-conversion", "no-if-conversion2", \
      "no-shrink-wrap", "no-cprop-registers", "ira-region=one", "ira-algorithm=priority"

// Only GCC has the attribute, and before version 12 it also resets the command line's flags.
#if defined(__OPTIMIZE__) && __GNUC__ >= 12 && !defined(__clang__) && !defined(__CUDACC__)
#define OPWRIGHT_DETAIL_OPTIMIZE(...) __attribute__((optimize(__VA_ARGS__)))
#else
#define OPWRIGHT_DETAIL_OPTIMIZE(...)
#endif
