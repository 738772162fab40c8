// Loops over several dimensions, whole reductions, a row's own memory and atomics, for the tests of
// the CPU, of the emulator and of nvcc.
#include <cstdint>
#include <type_traits>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

// Each loop adds its indices to their element, as digits.
OPWRIGHT_KERNEL(visit, (InOut<int64_t, "a b c d"> seen, int64_t grain = 0)) {
  const int64_t a = seen.size(0), b = seen.size(1), c = seen.size(2), d = seen.size(3);
  const auto of_four = [=] OPWRIGHT_HD(int64_t i, int64_t j, int64_t k, int64_t l) {
    seen(i, j, k, l) += ((i * 1000 + j) * 1000 + k) * 1000 + l;
  };
  ctx.parallel_for({a, b, c, d}, of_four, grain);
  ctx.parallel_for({a * b, c, d}, [=]
                   OPWRIGHT_HD(int64_t i, int64_t k, int64_t l) { seen(i / b, i % b, k, l) += 1; });
}

OPWRIGHT_KERNEL(transpose, (In<T, "m n"> x, Out<T, "n m"> out)) {
  ctx.parallel_for({out.size(0), out.size(1)},
                   [=] OPWRIGHT_HD(int64_t i, int64_t j) { out(i, j) = x(j, i); });
}

OPWRIGHT_KERNEL(heat, (In<T, "h w"> u, Out<T, "h w"> out)) {
  ctx.parallel_for({u.size(0), u.size(1)}, [=] OPWRIGHT_HD(int64_t y, int64_t x) {
    const auto around =
        u.at_or(0, y - 1, x) + u.at_or(0, y + 1, x) + u.at_or(0, y, x - 1) + u.at_or(0, y, x + 1);
    out(y, x) = T(u(y, x) + 0.125F * (around - 4 * u(y, x)));
  });
}

OPWRIGHT_KERNEL(look_up,
                (In<float, "m 2", ow::strided> table, In<int64_t, "n 2"> at, Out<float, "n"> out)) {
  ctx.parallel_for(out.numel(),
                   [=] OPWRIGHT_HD(int64_t i) { out[i] = table.at_or(-1, at(i, 0), at(i, 1)); });
}

OPWRIGHT_KERNEL(squared_norm, (In<T, "n"> x, Out<T, ""> out)) {
  ctx.parallel_sum(
      x.numel(), [=] OPWRIGHT_HD(int64_t i) { return x[i] * x[i]; },
      [=] OPWRIGHT_HD(ow::acc_t<T> total) { out() = T(total); });
}

OPWRIGHT_KERNEL(column_sums, (In<float, "n c"> x, Out<float, "c"> out)) {
  ctx.parallel_sum(
      {x.size(0), x.size(1)}, [=] OPWRIGHT_HD(int64_t i, int64_t j) { return x(i, j); },
      [=] OPWRIGHT_HD(int64_t j, float total) { out[j] = total; });
}

struct Span {
  float low;
  float high;
  int64_t count;
};

// `start` is no neutral value, so the count shows how often it was taken.
OPWRIGHT_KERNEL(column_spans, (In<float, "n c"> x, Out<float, "c 3"> out)) {
  ctx.parallel_reduce(
      {x.size(0), x.size(1)}, Span{0, 0, 1},
      [=] OPWRIGHT_HD(int64_t i, int64_t j) { return Span{x(i, j), x(i, j), 1}; },
      [] OPWRIGHT_HD(Span a, Span b) {
        return Span{ow::min(a.low, b.low), ow::max(a.high, b.high), a.count + b.count};
      },
      [=] OPWRIGHT_HD(int64_t j, Span all) {
        out(j, 0) = all.low;
        out(j, 1) = all.high;
        out(j, 2) = static_cast<float>(all.count);
      });
}

// Arrays cannot be taken apart like numbers.
struct Arrays {
  float value[1];    // NOLINT(modernize-avoid-c-arrays)
  int64_t index[1];  // NOLINT(modernize-avoid-c-arrays)
};
static_assert(std::is_same_v<ow::detail::LaneValues<Arrays, 8>, ow::detail::LaneArray<Arrays, 8>>);

struct Point {
  OPWRIGHT_HD Point operator+(Point other) const { return {x + other.x, y + other.y, z + other.z}; }

  float x, y, z;
};

OPWRIGHT_KERNEL(moments, (In<float, "... n 3"> at, In<float, "n"> mass, Out<float, "... 3"> out)) {
  ctx.for_each_row(at.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const Point sum = row.sum(at.size(1), [&](int64_t j) {
      return Point{mass[j] * at(r, j, 0), mass[j] * at(r, j, 1), mass[j] * at(r, j, 2)};
    });
    row.each(3, [&](int64_t k) { out(r, k) = k == 0 ? sum.x : k == 1 ? sum.y : sum.z; });
  });
}

OPWRIGHT_KERNEL(arg_extremes,
                (In<T, "... n"> x, Out<T, "... 2"> values, Out<int64_t, "... 2"> at)) {
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const auto element = [&](int64_t j) { return x(r, j); };
    const auto most = row.argmax(x.size(1), element);
    const auto least = row.argmin(x.size(1), element);
    row.each(2, [&](int64_t k) {
      values(r, k) = k == 0 ? most.value : least.value;
      at(r, k) = k == 0 ? most.index : least.index;
    });
  });
}

// Reverses each row and adds the places, through two parts of its own memory.
OPWRIGHT_KERNEL(reverse, (In<float, "... n"> x, Out<float, "... n"> out, int64_t length = 0)) {
  const int64_t n = x.size(1);
  const auto body = [=] OPWRIGHT_HD(ow::Row row) {
    auto* const places = row.local<int16_t>(n);
    auto* const tile = row.local<float>(n);
    row.each(n, [&](int64_t j) {
      places[j] = static_cast<int16_t>(j);
      tile[j] = x(row.index(), j);
    });
    row.each(n,
             [&](int64_t j) { out(row.index(), j) = tile[n - 1 - j] + float(places[n - 1 - j]); });
  };
  ctx.for_each_row(x.size(0), body, length);
}

OPWRIGHT_KERNEL(compact,
                (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, "", ow::zeroed> count)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) {
    if (x[i] > 0) out[ow::atomic_add(count(), 1)] = x[i];
  });
}

OPWRIGHT_KERNEL(widen, (InOut<T, "k 2"> bounds, In<T, "n"> x, Out<T, "n"> old_high)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) {
    ow::atomic_min(bounds(i % bounds.size(0), 0), x[i]);
    old_high[i] = ow::atomic_max(bounds(i % bounds.size(0), 1), x[i]);
  });
}

OPWRIGHT_LIBRARY(grids, m) {
  m.def(visit);
  m.def(transpose).dtypes<float>();
  m.def(heat).dtypes<float, ow::bfloat16>();
  m.def(look_up);
  m.def(squared_norm).dtypes<float, ow::bfloat16>();
  m.def(column_sums);
  m.def(column_spans);
  m.def(moments);
  m.def(arg_extremes).dtypes<float, int32_t>();
  m.def(reverse);
  m.def(compact).trim("out", "count");
  m.def(widen).dtypes<float, double, ow::bfloat16, int32_t, int64_t>();
}
