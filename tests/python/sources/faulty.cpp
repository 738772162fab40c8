// Kernels with the faults that a debug build finds, and some that only look like them.
#include <cstdint>
#include <optional>
#include <string>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_KERNEL(reads_at, (In<float, "m n"> x, Out<float, ""> out, int64_t i, int64_t j)) {
  ctx.parallel_for(1, [=](int64_t) { out() = x(i, j); });
}

OPWRIGHT_KERNEL(shifts, (In<float, "m 3"> x, Out<float, "m 3"> out, int64_t by)) {
  ctx.parallel_for({x.size(0), x.size(1)},
                   [=](int64_t i, int64_t j) { out(i, j) = x.at_or(0, i, j + 9) + x(i, j + by); });
}

OPWRIGHT_KERNEL(writes_at, (ow::List<InOut<float, "m n">> all, int64_t flat)) { all[1][flat] = 0; }

OPWRIGHT_KERNEL(fills, (In<float, "n"> x, Out<float, "n"> out, int64_t count)) {
  for (int64_t i = 0; i < count; ++i) out.data()[i] = x[i];
}

OPWRIGHT_KERNEL(adds_to_garbage, (In<float, "n"> x, Out<float, "n"> out)) { out[0] += x[0]; }

OPWRIGHT_KERNEL(spoils, (In<float, "m n", ow::strided> x, Out<float, "", ow::zeroed> out)) {
  const_cast<float&>(x(1, 0)) = out();
}

OPWRIGHT_KERNEL(writes_the_mark, (InOut<int64_t, ""> calls, Out<int32_t, "2"> out)) {
  ++calls();
  out[0] = out[1] = -1;
}

OPWRIGHT_KERNEL(first, (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, ""> count,
                        std::optional<Out<float, "n">> copy)) {
  out[0] = x[0];
  count() = 1;
  for (int64_t i = 0; copy && i < x.numel(); ++i) (*copy)[i] = x[i];
}

// Row 2 breaks the rule that `fault` names. With any other name, all rows are sound.
OPWRIGHT_KERNEL(rows, (In<float, "m n"> x, Out<float, "m n", ow::zeroed> out,
                       InOut<float, "m"> state, const std::string& fault = "none")) {
  const int64_t n = x.size(1);
  float* const scratch = ctx.template scratch<float>(x.size(0));
  ctx.for_each_row(x.size(0), [&](ow::Row row) {
    const int64_t r = row.index();
    const auto breaks = [&](const char* name) { return r == 2 && fault == name; };
    float own = 0;
    auto* const tile = row.local<float>(1);
    if (breaks("body writes local")) *tile = 1;
    const float sum = row.sum(n, [&](int64_t j) {
      if (breaks("sum sets a variable")) own = x(r, j);
      return x(r, j);
    });
    if (breaks("body writes first")) state[r] += sum;
    row.once([&] {
      scratch[r] = sum;
      *tile = 0;
      if (breaks("once sets a variable")) own = sum;
      if (breaks("loop in once")) row.each(n, [&](int64_t j) { out(r, j) = 1; });
      if (breaks("reads the row before")) state[r] = out(1, 0);
    });
    if (breaks("body writes scratch")) scratch[r] *= 2;
    row.each(n, [&](int64_t j) {
      out(r, j) = x(r, j) + scratch[r];
      if (breaks("each sets a variable")) own += x(r, j);
      if (breaks("sum in each")) out(r, j) += row.sum(n, [&](int64_t k) { return x(r, k); });
      if (breaks("reads the call before") && j > 0) out(r, j) += out(r, j - 1);
      if (breaks("each adds to one element")) state[r] = state[r] / 2 + x(r, j);
      if (breaks("atomic sum")) ow::atomic_add(state[r], x(r, j) / 3);
    });
    row.scan(
        n, [&](int64_t j) { return x(r, j); },
        [&](int64_t j, float total) {
          out(r, j) += total + own;
          if (breaks("scan sets a variable")) own = total;
        });
    if (breaks("body writes last")) ow::atomic_add(state[0], sum);
  });
}

// A kernel for the CPU alone has one thread for each row.
OPWRIGHT_CPU_KERNEL(cpu_rows, (In<float, "m n"> x, Out<float, "m"> out)) {
  ctx.for_each_row(x.size(0), [=](ow::Row row) {
    out[row.index()] = row.sum(x.size(1), [&](int64_t j) { return x(row.index(), j); });
  });
}

OPWRIGHT_KERNEL(adds_at, (Out<float, "3", ow::summed> out, int64_t i)) { out[i] += 1; }

OPWRIGHT_LIBRARY(faulty, m) {
  m.def(rows);
  m.def(cpu_rows);
  m.def(adds_at);
  m.def(reads_at);
  m.def(shifts);
  m.def(writes_at);
  m.def(fills);
  m.def(adds_to_garbage);
  m.def(spoils);
  m.def(writes_the_mark);
  m.def(first).trim("out", "count");
}
