// Portable ops for the tests of calls, mutation and transforms.
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <opwright/opwright.hpp>

using opwright::In, opwright::InOut, opwright::Out;

OPWRIGHT_KERNEL(accumulate, (InOut<T, "..."> total, In<T, "..."> x,
                             std::optional<InOut<T, "...">> copy = std::nullopt)) {
  for (int64_t i = x.numel(); i-- > 0;) {
    total[i] += x[i];
    if (copy) (*copy)[i] = x[i];
  }
}

OPWRIGHT_KERNEL(address_seen, (In<float, "... n", opwright::strided> x, Out<int64_t, ""> address,
                               Out<float, "... n"> copy)) {
  address() = reinterpret_cast<intptr_t>(x.data());
  for (int64_t i = 0; i < x.numel(); ++i) copy[i] = x[i];
}

OPWRIGHT_KERNEL(window_sums, (In<T, "... n"> x, Out<T, "... windows", opwright::zeroed> out,
                              int64_t size, int64_t step = 1)) {
  for (int64_t b = 0; b < x.size(0); ++b) {
    for (int64_t w = 0; w < out.size(1); ++w) {
      for (int64_t i = 0; i < size; ++i) out(b, w) += x(b, w * step + i);
    }
  }
}

OPWRIGHT_KERNEL(iota, (Out<int64_t, "n"> out, int64_t n, int start = 0)) {
  ctx.parallel_for(n, [=](int64_t i) { out[i] = start + i; });
}

OPWRIGHT_KERNEL(scalars,
                (Out<double, "5"> out, const std::vector<int>& sizes, std::string_view text,
                 std::optional<float> gain = std::nullopt, bool flag = true)) {
  out[0] = static_cast<double>(sizes.size());
  out[1] = sizes.empty() ? 0 : sizes.back();
  out[2] = static_cast<double>(text.size());
  out[3] = gain.value_or(-1);
  out[4] = flag ? 1 : 0;
}

// Marks each element with the first index of its range, through scratch memory.
OPWRIGHT_KERNEL(ranges, (In<float, "n"> x, Out<int64_t, "n"> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t begin, int64_t end) {
    auto* first = ctx.template scratch<int64_t>(1);
    *first = begin;
    for (int64_t i = begin; i < end; ++i) {
      if (x[i] < 0) throw std::range_error("negative at " + std::to_string(i));
      out[i] = *first;
    }
  });
}

// Every element of the result tells which call made it.
OPWRIGHT_KERNEL(call_number,
                (In<float, "... n"> x, In<float, "n"> shared, Out<float, "... n"> out)) {
  static int calls = 0;
  ++calls;
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = static_cast<float>(calls) + 0 * shared[i % x.size(1)];
  }
}

OPWRIGHT_KERNEL(overcount,
                (In<float, "n"> x, Out<float, "n", opwright::zeroed> out, Out<int64_t, ""> count)) {
  count() = x.numel() + out.numel();
}

OPWRIGHT_KERNEL(scaled, (In<T, "n"> x, In<float, ""> gain, Out<T, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * gain();
}

OPWRIGHT_KERNEL(square_zeros, ([[maybe_unused]] Out<float, "n n", opwright::zeroed> out,
                               [[maybe_unused]] int64_t n)) {}

OPWRIGHT_KERNEL_TEMPLATE((T, O), convert, (In<T, "n"> x, Out<O, "n"> out, Out<T, "n"> same)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] = O(x[i]);
    same[i] = x[i];
  }
}

OPWRIGHT_KERNEL(with_total,
                (In<T, "n"> x, Out<T, "n"> same, Out<float, "", opwright::zeroed> total)) {
  for (int64_t i = 0; i < x.numel(); ++i) total() += same[i] = x[i];
}

OPWRIGHT_KERNEL(exchange, (InOut<T, "n"> a, InOut<T, "n"> b)) {
  for (int64_t i = 0; i < a.numel(); ++i) std::swap(a[i], b[i]);
}

OPWRIGHT_LIBRARY(portable, m) {
  using Narrow = opwright::Types<float, opwright::bfloat16>;
  m.def(convert).dtypes<Narrow, Narrow>().autocast(opwright::Autocast::lower_precision,
                                                   opwright::cast_back);
  m.def(with_total)
      .dtypes<float, opwright::bfloat16>()
      .autocast(opwright::Autocast::float32, opwright::cast_back);
  m.def(exchange).dtypes<opwright::complex<float>>();
  m.def(accumulate).dtypes<float, double>();
  m.def(address_seen);
  m.def(window_sums).dtypes<float>().shape([](opwright::Dims& d) {
    d["windows"] = (d["n"] - d["size"]) / d["step"] + 1;
  });
  m.def(iota);
  m.def(square_zeros);
  m.def(scalars);
  m.def(ranges);
  m.def(call_number);
  m.def(overcount).trim("out", "count");
  m.def(scaled).dtypes<float, opwright::bfloat16>().autocast(opwright::Autocast::lower_precision);
}
