// Fused attention on Apple GPUs. 64 threads share a query: each scores one of 64 keys, and then
// adds up one of 64 columns of the values.
#include <opwright/kernel.hpp>

namespace {

constexpr const char* kSource = R"metal(
#pragma opwright attention threads(64, n, ...) group(64, 4, 1)
inline long keys_of(long query, bool causal, constant Call& call) {
  const long position = query / call.group;
  return causal && position < call.m - call.past ? call.past + position + 1 : call.m;
}

kernel void attention(device const T* q [[buffer(0)]], device const T* k [[buffer(1)]],
                      device const T* v [[buffer(2)]], device T* out [[buffer(3)]],
                      device float* lse [[buffer(4)]], constant bool& causal [[buffer(5)]],
                      constant float& scale [[buffer(6)]], constant Call& call [[buffer(9)]],
                      uint3 at [[thread_position_in_grid]],
                      uint3 in_group [[thread_position_in_threadgroup]]) {
  constexpr int kLanes = 64;
  constexpr int kQueries = 4;
  threadgroup float scores[kQueries][kLanes];
  threadgroup float weights[kQueries][kLanes];
  const int lane = in_group.x;
  const long query = at.y;
  const long row = at.z * call.n + query;
  k += at.z * call.m * call.d;
  v += at.z * call.m * call.e;
  const float factor = call.has_scale ? scale : 1.0f / sqrt(float(call.d > 0 ? call.d : 1));

  // All threads of a group must reach each barrier, so they go as far as its last query.
  const long group_keys = keys_of(query - in_group.y + kQueries - 1, causal, call);
  const long keys = query < call.n ? keys_of(query, causal, call) : 0;

  // Even values with no columns have an lse.
  for (long first_column = 0; first_column == 0 || first_column < call.e; first_column += kLanes) {
    const long column = first_column + lane;
    // `total` and `sum` are weighted by exp(score - peak), and shrink when the peak rises.
    float peak = -INFINITY;
    float total = 0.0f;
    float sum = 0.0f;
    for (long first = 0; first < group_keys; first += kLanes) {
      float score = -INFINITY;
      if (first + lane < keys) {
        score = 0.0f;
        for (long p = 0; p < call.d; ++p) {
          score += float(q[row * call.d + p]) * float(k[(first + lane) * call.d + p]);
        }
        score *= factor;
      }
      scores[in_group.y][lane] = score;
      threadgroup_barrier(mem_flags::mem_threadgroup);

      float highest = peak;
      for (int j = 0; j < kLanes; ++j) highest = fmax(highest, scores[in_group.y][j]);
      const float offset = highest == -INFINITY ? 0.0f : highest;
      const float shrink = exp(peak - offset);
      peak = highest;
      weights[in_group.y][lane] = exp(score - offset);
      threadgroup_barrier(mem_flags::mem_threadgroup);

      total *= shrink;
      sum *= shrink;
      for (int j = 0; j < kLanes && first + j < keys; ++j) {
        const float weight = weights[in_group.y][j];
        total += weight;
        if (column < call.e) sum += weight * float(v[(first + j) * call.e + column]);
      }
    }
    // A query that attends to nothing gives zeros, and an lse that makes every probability 0.
    if (query < call.n && column < call.e) {
      out[row * call.e + column] = T(total == 0.0f ? 0.0f : sum / total);
    }
    if (query < call.n && column == 0) lse[row] = total == 0.0f ? INFINITY : peak + log(total);
  }
}
)metal";

}  // namespace

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("attention").mps(kSource, "attention");
  m.impl("attention_backward").cpu_fallback();
}
