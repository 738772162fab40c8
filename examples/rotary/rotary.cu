// Rotary position embedding: it turns each pair of features, half a head apart, by an angle.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out, ow::broadcast;

template <class T>
using Heads = In<T, "... n heads 2*d">;
template <class T>
using Angles = In<T, "... n d", broadcast>;

template <class T, class Context>
void turn(Context ctx, Heads<T> x, Angles<T> cos, Angles<T> sin, int direction,
          ow::View<T, 4> out) {
  const int64_t n = x.size(1);
  const int64_t d = cos.size(2);
  ctx.for_each_row(x.size(0) * n, [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t b = row.index() / n;
    const int64_t i = row.index() % n;
    for (int64_t head = 0; head < x.size(2); ++head) {
      row.each(d, [&](int64_t j) {
        const ow::acc_t<T> c = cos(b, i, j);
        const ow::acc_t<T> s = direction * sin(b, i, j);
        out(b, i, head, j) = x(b, i, head, j) * c - x(b, i, head, j + d) * s;
        out(b, i, head, j + d) = x(b, i, head, j + d) * c + x(b, i, head, j) * s;
      });
    }
  });
}

OPWRIGHT_KERNEL(rotary, (Heads<T> x, Angles<T> cos, Angles<T> sin, Out<T, "... n heads 2*d"> out)) {
  turn<T>(ctx, x, cos, sin, 1, out);
}

OPWRIGHT_KERNEL(rotary_backward, (Heads<T> grad_out, Angles<T> cos, Angles<T> sin,
                                  Out<T, "... n heads 2*d"> grad_x)) {
  turn<T>(ctx, grad_out, cos, sin, -1, grad_x);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(rotary)
      .dtypes<float, double, ow::float16, ow::bfloat16>()
      .backward(rotary_backward)
      .non_differentiable("cos", "sin");
}
