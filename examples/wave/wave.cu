// One time step of the acoustic wave equation in two dimensions, for several shots at once. The
// pressure is zero outside the grid, and `reach` is (velocity * dt / dx)^2.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

/// The Laplacian of `f`, to fourth order.
template <class T, class Field>
OPWRIGHT_HD T laplacian(int64_t y, int64_t x, Field f) {
  const auto ring = [&](int64_t r) {
    return f(y - r, x) + f(y + r, x) + f(y, x - r) + f(y, x + r);
  };
  return -5 * f(y, x) + T(4.0 / 3) * ring(1) - T(1.0 / 12) * ring(2);
}

OPWRIGHT_KERNEL(wave_step, (In<T, "... h w"> now, In<T, "... h w"> before, In<T, "h w"> reach,
                            Out<T, "... h w"> next, Out<T, "... h w", ow::saved_only> curvature)) {
  const auto step = [=] OPWRIGHT_HD(int64_t s, int64_t y, int64_t x) {
    const T bend = laplacian<T>(y, x, [&](int64_t v, int64_t u) { return now.at_or(0, s, v, u); });
    curvature(s, y, x) = bend;
    next(s, y, x) = 2 * now(s, y, x) - before(s, y, x) + reach(y, x) * bend;
  };
  ctx.parallel_for({now.size(0), now.size(1), now.size(2)}, step);
}

OPWRIGHT_KERNEL(wave_step_backward, (In<T, "... h w"> grad_next, In<T, "h w"> reach,
                                     In<T, "... h w"> curvature, Out<T, "... h w"> grad_now,
                                     Out<T, "... h w"> grad_before, Out<T, "h w"> grad_reach)) {
  const auto step = [=] OPWRIGHT_HD(int64_t s, int64_t y, int64_t x) {
    const auto pushed = [&](int64_t v, int64_t u) {
      return reach.at_or(0, v, u) * grad_next.at_or(0, s, v, u);
    };
    grad_now(s, y, x) = 2 * grad_next(s, y, x) + laplacian<T>(y, x, pushed);
    grad_before(s, y, x) = -grad_next(s, y, x);
  };
  ctx.parallel_for({grad_next.size(0), grad_next.size(1), grad_next.size(2)}, step);

  const int64_t cells = reach.numel();
  ctx.parallel_sum(
      {grad_next.size(0), cells},
      [=] OPWRIGHT_HD(int64_t s, int64_t i) {
        return grad_next[s * cells + i] * curvature[s * cells + i];
      },
      [=] OPWRIGHT_HD(int64_t i, T total) { grad_reach[i] = total; });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(wave_step).dtypes<float, double>().backward(wave_step_backward);
}
