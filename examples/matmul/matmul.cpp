// A matrix product and its gradients, threaded and plain.
#include <algorithm>
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out, opwright::acc_t, opwright::bfloat16, opwright::float16;

namespace {

/// Sets each c(batch, i, j) to the sum over p < depth of left(batch, i, p) * right(batch, p, j).
template <class T, class Context, class Left, class Right>
void multiply(Context ctx, opwright::View<T, 3> c, int64_t depth, Left left, Right right) {
  const int64_t rows = c.size(1);
  const int64_t columns = c.size(2);
  ctx.parallel_for(c.size(0) * rows, [=](int64_t begin, int64_t end) {
    auto* sums = ctx.template scratch<acc_t<T>>(columns);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t batch = row / rows;
      const int64_t i = row % rows;
      std::fill_n(sums, columns, 0);
      for (int64_t p = 0; p < depth; ++p) {
        const acc_t<T> factor = left(batch, i, p);
        for (int64_t j = 0; j < columns; ++j) sums[j] += factor * right(batch, p, j);
      }
      std::copy_n(sums, columns, c.data() + row * columns);
    }
  });
}

template <class Matrices>
auto transposed(Matrices matrices) {
  return [=](int64_t batch, int64_t i, int64_t j) { return matrices(batch, j, i); };
}

}  // namespace

OPWRIGHT_CPU_KERNEL(matmul, (In<T, "... m k"> a, In<T, "... k n"> b, Out<T, "... m n"> c)) {
  multiply<T>(ctx, c, a.size(2), a, b);
}

OPWRIGHT_CPU_KERNEL(matmul_backward, (In<T, "... m n"> grad_c, In<T, "... m k"> a,
                                      In<T, "... k n"> b, std::optional<Out<T, "... m k">> grad_a,
                                      std::optional<Out<T, "... k n">> grad_b)) {
  if (grad_a) multiply<T>(ctx, *grad_a, b.size(2), grad_c, transposed(b));
  if (grad_b) multiply<T>(ctx, *grad_b, a.size(1), transposed(a), grad_c);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(matmul)
      .dtypes<float, double, float16, bfloat16>()
      .backward(matmul_backward)
      .autocast(opwright::Autocast::lower_precision)
      .doc("Multiplies matrices, or batches of them with equal leading dimensions.");
}
