// What the CUDA attention kernels share.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "../../common/cuda/blocks.cuh"
#include "../mask.hpp"

namespace examples {

/// The inputs of a call, or of one of its batches.
template <class T>
struct Attention {
  using Real = opwright::acc_t<T>;

  static Attention of(opwright::View<const T, 3> q, opwright::View<const T, 3> k,
                      opwright::View<const T, 3> v, Mask mask, std::optional<double> scale) {
    const auto dim = static_cast<double>(q.size(2) > 0 ? q.size(2) : 1);
    return {first_matrix(q), first_matrix(k), first_matrix(v),
            static_cast<Real>(scale.value_or(1 / std::sqrt(dim))), mask};
  }

  __device__ Attention in_batch(int64_t index) const {
    return {q.in_batch(index), k.in_batch(index), v.in_batch(index), factor, mask};
  }

  Matrix<const T> q;
  Matrix<const T> k;
  Matrix<const T> v;
  Real factor;
  Mask mask;
};

template <class Real>
inline constexpr Real kInfinity = static_cast<Real>(INFINITY);

/// What to subtract from the scores of a row. While all are -infinity, their weights must be 0.
template <class Real>
__device__ Real offset_for(Real peak) {
  return peak == -kInfinity<Real> ? 0 : peak;
}

}  // namespace examples
