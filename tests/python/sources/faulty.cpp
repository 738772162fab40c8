// Kernels with the faults that a debug build finds, and some that only look like them.
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

OPWRIGHT_KERNEL(reads_at, (In<float, "m n"> x, Out<float, ""> out, int64_t i, int64_t j)) {
  ctx.parallel_for(1, [=](int64_t) { out() = x(i, j); });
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

OPWRIGHT_LIBRARY(faulty, m) {
  m.def(reads_at);
  m.def(writes_at);
  m.def(fills);
  m.def(adds_to_garbage);
  m.def(spoils);
  m.def(writes_the_mark);
  m.def(first).trim("out", "count");
}
