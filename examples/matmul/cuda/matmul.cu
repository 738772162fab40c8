// The matrix product and its gradients on CUDA, tiled in shared memory.
#include <optional>

#include <opwright/kernel.hpp>

#include "../../common/cuda/tiles.cuh"
#include "tensor_cores.cuh"

using opwright::In, opwright::Out, opwright::acc_t, opwright::bfloat16, opwright::float16;

namespace examples::tiles {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    multiply_tile(Grid grid, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  __shared__ Multiplier<acc_t<T>> multiplier;
  const Corner corner = grid.corner();
  Patch<acc_t<T>> sums;
  multiplier.add_product(sums, a.in_batch(corner.batch).from(corner.row, 0),
                         b.in_batch(corner.batch).from(0, corner.column));
  sums.store(c.in_batch(corner.batch).from(corner.row, corner.column));
}

template <class T>
void multiply(cudaStream_t stream, Matrix<const T> a, Matrix<const T> b, opwright::View<T, 3> c) {
  Grid(c.size(0), c.size(1), c.size(2), kTile, kTile)
      .launch(multiply_tile<T>, kThreads, stream, a, b, first_matrix(c));
}

}  // namespace
}  // namespace examples::tiles

using examples::first_matrix;

OPWRIGHT_CUDA_KERNEL(matmul_cuda, (In<T, "... m k"> a, In<T, "... k n"> b, Out<T, "... m n"> c)) {
  if constexpr (sizeof(T) == 2) {
    if (examples::tensor_cores::try_multiply<T>(ctx, a, b, c)) return;
  }
  examples::tiles::multiply<T>(ctx.stream(), first_matrix(a), first_matrix(b), c);
}

OPWRIGHT_CUDA_KERNEL(matmul_backward_cuda,
                     (In<T, "... m n"> grad_c, In<T, "... m k"> a, In<T, "... k n"> b,
                      std::optional<Out<T, "... m k">> grad_a,
                      std::optional<Out<T, "... k n">> grad_b)) {
  using examples::tiles::multiply;
  if (grad_a)
    multiply<T>(ctx.stream(), first_matrix(grad_c), first_matrix(b).transposed(), *grad_a);
  if (grad_b)
    multiply<T>(ctx.stream(), first_matrix(a).transposed(), first_matrix(grad_c), *grad_b);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("matmul").cuda(matmul_cuda).dtypes<float, double, float16, bfloat16>();
  m.impl("matmul_backward").cuda(matmul_backward_cuda).dtypes<float, double, float16, bfloat16>();
}
