// The plain kernels alone, as torch.ops.plain, for the tuned ones to be compared with.
#include <opwright/opwright.hpp>

#undef OPWRIGHT_LIBRARY
#define OPWRIGHT_LIBRARY(space, m) \
  OPWRIGHT_DETAIL_BEGIN_COUNTER    \
  OPWRIGHT_DETAIL_LIBRARY("plain", m, OPWRIGHT_DETAIL_JOIN(plain_block_, __COUNTER__))

// NOLINTBEGIN(bugprone-suspicious-include)
#include "addition/add.cu"
#include "attention/attention.cpp"
#include "matmul/matmul.cpp"
// NOLINTEND(bugprone-suspicious-include)
