// One step of AdamW for a whole list of parameters, in one pass over their memory.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::List;

// The moments may be wider than the parameters, as in training with bfloat16.
OPWRIGHT_KERNEL_TEMPLATE((T, State), adamw,
                         (List<InOut<T, "...">> params, List<In<T, "...">> grads,
                          List<InOut<State, "...">> means, List<InOut<State, "...">> squares,
                          int64_t step, double lr = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
                          double eps = 1e-8, double weight_decay = 1e-2)) {
  using A = ow::acc_t<State>;
  ctx.check(step >= 1, "steps count from 1");
  const auto kept = A(1 - lr * weight_decay);
  const auto rate = A(lr / (1 - ow::pow(beta1, step)));
  const auto unbias = A(ow::rsqrt(1 - ow::pow(beta2, step)));
  ctx.parallel_for(params, [=] OPWRIGHT_HD(int64_t k, int64_t i) {
    const A grad = grads[k][i];
    const A mean = A(beta1) * means[k][i] + A(1 - beta1) * grad;
    const A square = A(beta2) * squares[k][i] + A(1 - beta2) * grad * grad;
    means[k][i] = mean;
    squares[k][i] = square;
    params[k][i] = kept * params[k][i] - rate * mean / (ow::sqrt(square) * unbias + A(eps));
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(adamw)
      .dtypes<ow::Types<float, ow::bfloat16>, ow::Types<float>>()
      .dtypes<ow::Types<double>, ow::Types<double>>();
}
