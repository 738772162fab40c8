// Kernels from science and graphs, each in its plainest spelling.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

OPWRIGHT_KERNEL(heat, (In<T, "... h w"> u, Out<T, "... h w"> out, double rate)) {
  const T k = T(rate);
  ctx.parallel_for({u.size(0), u.size(1), u.size(2)}, [=](int64_t b, int64_t y, int64_t x) {
    const T around = u.at_or(0, b, y - 1, x) + u.at_or(0, b, y + 1, x) + u.at_or(0, b, y, x - 1) +
                     u.at_or(0, b, y, x + 1);
    out(b, y, x) = u(b, y, x) + k * (around - 4 * u(b, y, x));
  });
}

OPWRIGHT_KERNEL(wave, (In<T, "d h w"> u, In<T, "d h w"> before, In<T, "d h w"> speed,
                       Out<T, "d h w"> out)) {
  ctx.parallel_for({u.size(0), u.size(1), u.size(2)}, [=](int64_t z, int64_t y, int64_t x) {
    const auto ring = [&](int64_t r) {
      return u.at_or(0, z - r, y, x) + u.at_or(0, z + r, y, x) + u.at_or(0, z, y - r, x) +
             u.at_or(0, z, y + r, x) + u.at_or(0, z, y, x - r) + u.at_or(0, z, y, x + r);
    };
    const T curvature = T(-205.0 / 24) * u(z, y, x) + T(8.0 / 5) * ring(1) - T(1.0 / 5) * ring(2) +
                        T(8.0 / 315) * ring(3) - T(1.0 / 560) * ring(4);
    out(z, y, x) = 2 * u(z, y, x) - before(z, y, x) + speed(z, y, x) * curvature;
  });
}

OPWRIGHT_KERNEL(causal_conv, (In<T, "b d l"> x, In<T, "d k"> w, Out<T, "b d l"> out)) {
  ctx.parallel_for({x.size(0), x.size(1), x.size(2)}, [=](int64_t b, int64_t d, int64_t t) {
    T sum = 0;
    for (int64_t k = 0; k < w.size(1); ++k)
      sum += w(d, k) * x.at_or(0, b, d, t + k + 1 - w.size(1));
    out(b, d, t) = sum;
  });
}

// The same with a width that the compiler knows.
OPWRIGHT_KERNEL(causal_conv4, (In<T, "b d l"> x, In<T, "d 4"> w, Out<T, "b d l"> out)) {
  ctx.parallel_for({x.size(0), x.size(1), x.size(2)}, [=](int64_t b, int64_t d, int64_t t) {
    T sum = 0;
    for (int64_t k = 0; k < w.size(1); ++k) sum += w(d, k) * x.at_or(0, b, d, t + k - 3);
    out(b, d, t) = sum;
  });
}

OPWRIGHT_KERNEL(transpose, (In<T, "m n"> x, Out<T, "n m"> out)) {
  ctx.parallel_for({out.size(0), out.size(1)}, [=](int64_t i, int64_t j) { out(i, j) = x(j, i); });
}

OPWRIGHT_KERNEL(squared_error, (In<T, "n"> x, In<T, "n"> y, Out<T, ""> out)) {
  ctx.parallel_sum(
      x.numel(), [=](int64_t i) { return (x[i] - y[i]) * (x[i] - y[i]); },
      [=](T total) { out() = total; });
}

OPWRIGHT_KERNEL(column_stats, (In<T, "n c"> x, Out<T, "c"> mean, Out<T, "c"> variance)) {
  const int64_t n = x.size(0);
  ctx.parallel_sum(
      {n, x.size(1)}, [=](int64_t i, int64_t j) { return x(i, j); },
      [=](int64_t j, T total) { mean[j] = total / T(n); });
  ctx.parallel_sum(
      {n, x.size(1)},
      [=](int64_t i, int64_t j) { return (x(i, j) - mean[j]) * (x(i, j) - mean[j]); },
      [=](int64_t j, T total) { variance[j] = total / T(n); });
}

OPWRIGHT_KERNEL(scatter_sum, (In<T, "e f"> source, In<int64_t, "e"> index,
                              Out<T, "n f", ow::summed> out, [[maybe_unused]] int64_t n)) {
  ctx.parallel_for({source.size(0), source.size(1)},
                   [=](int64_t e, int64_t f) { out(index[e], f) += source(e, f); });
}

OPWRIGHT_KERNEL(histogram, (In<T, "n"> x, Out<int64_t, "bins", ow::summed> counts, int64_t bins,
                            double low, double high)) {
  const T first = T(low);
  const T scale = T(static_cast<double>(bins) / (high - low));
  ctx.parallel_for(x.numel(), [=](int64_t i) {
    const T bin = (x[i] - first) * scale;
    if (bin >= 0 && bin < T(bins)) counts[static_cast<int64_t>(bin)] += 1;
  });
}

template <class T>
struct Vector {
  Vector operator+(Vector other) const { return {x + other.x, y + other.y, z + other.z}; }

  T x, y, z;
};

OPWRIGHT_KERNEL(n_body, (In<T, "n 3"> at, In<T, "n"> mass, Out<T, "n 3"> pull, double softening)) {
  const T soft = T(softening);
  ctx.parallel_sum(
      {at.size(0), at.size(0)},
      [=](int64_t j, int64_t i) {
        const Vector<T> d{at(j, 0) - at(i, 0), at(j, 1) - at(i, 1), at(j, 2) - at(i, 2)};
        const T near = ow::rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + soft);
        const T strength = mass[j] * near * near * near;
        return Vector<T>{strength * d.x, strength * d.y, strength * d.z};
      },
      [=](int64_t i, Vector<T> total) {
        pull(i, 0) = total.x;
        pull(i, 1) = total.y;
        pull(i, 2) = total.z;
      });
}

OPWRIGHT_KERNEL(nearest,
                (In<T, "n 3"> a, In<T, "m 3"> b, Out<T, "n"> distance, Out<int64_t, "n"> index)) {
  const auto body = [=](ow::Row row) {
    const int64_t i = row.index();
    const auto best = row.argmin(b.size(0), [&](int64_t j) {
      const Vector<T> d{a(i, 0) - b(j, 0), a(i, 1) - b(j, 1), a(i, 2) - b(j, 2)};
      return d.x * d.x + d.y * d.y + d.z * d.z;
    });
    row.once([&] {
      distance[i] = best.value;
      index[i] = best.index;
    });
  };
  ctx.for_each_row(a.size(0), body, b.size(0));
}

OPWRIGHT_LIBRARY(fields, m) {
  m.def(heat).dtypes<float>();
  m.def(wave).dtypes<float>();
  m.def(causal_conv).dtypes<float>();
  m.def(causal_conv4).dtypes<float>();
  m.def(transpose).dtypes<float>();
  m.def(squared_error).dtypes<float>();
  m.def(column_stats).dtypes<float>();
  m.def(scatter_sum).dtypes<float>();
  m.def(histogram).dtypes<float>();
  m.def(n_body).dtypes<float>();
  m.def(nearest).dtypes<float>();
}
