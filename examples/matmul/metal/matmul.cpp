// The matrix product on Apple GPUs, tiled in threadgroup memory.
#include <opwright/kernel.hpp>

namespace {

constexpr const char* kSource = R"metal(
#pragma opwright matmul threads(n, m, ...) group(16, 16, 1)
kernel void matmul(device const T* a [[buffer(0)]], device const T* b [[buffer(1)]],
                   device T* c [[buffer(2)]], constant Call& call [[buffer(3)]],
                   uint3 at [[thread_position_in_grid]],
                   uint3 in_tile [[thread_position_in_threadgroup]]) {
  constexpr int kTile = 16;
  threadgroup float a_tile[kTile][kTile];
  threadgroup float b_tile[kTile][kTile];
  const long column = at.x;
  const long row = at.y;
  const long batch = at.z;

  // Threads beyond the edges stay to load zeros, and to reach the barriers.
  float sum = 0.0f;
  for (long first = 0; first < call.k; first += kTile) {
    const long a_column = first + in_tile.x;
    const long b_row = first + in_tile.y;
    const bool in_a = row < call.m && a_column < call.k;
    const bool in_b = b_row < call.k && column < call.n;
    a_tile[in_tile.y][in_tile.x] = in_a ? float(a[(batch * call.m + row) * call.k + a_column]) : 0;
    b_tile[in_tile.y][in_tile.x] = in_b ? float(b[(batch * call.k + b_row) * call.n + column]) : 0;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (int p = 0; p < kTile; ++p) sum += a_tile[in_tile.y][p] * b_tile[p][in_tile.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (row < call.m && column < call.n) c[(batch * call.m + row) * call.n + column] = T(sum);
}
)metal";

}  // namespace

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("matmul").mps(kSource, "matmul");
  m.impl("matmul_backward").cpu_fallback();
}
