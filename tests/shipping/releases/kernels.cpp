// Portable ops, in the namespace that RELEASE names.
#include <cstdint>
#include <numeric>
#include <vector>

#include <opwright/opwright.hpp>

#define EXPANDED_LIBRARY(space, m) OPWRIGHT_LIBRARY(space, m)

using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(shift, (In<T, "n"> x, Out<T, "n"> out, const std::vector<int64_t>& by = {1, 2})) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + static_cast<T>(by.at(i));
}

OPWRIGHT_KERNEL(shift_backward, (In<T, "n"> grad_out, Out<T, "n"> grad_x)) {
  for (int64_t i = 0; i < grad_x.numel(); ++i) grad_x[i] = grad_out[i];
}

OPWRIGHT_KERNEL(total, (Out<int64_t, ""> out, const std::vector<int64_t>& items)) {
  out() = std::reduce(items.begin(), items.end());
}

OPWRIGHT_KERNEL(positives, (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, ""> count)) {
  count() = 0;
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (x[i] > 0) out[count()++] = x[i];
  }
}

EXPANDED_LIBRARY(RELEASE, m) {
  m.def(positives).trim("out", "count");
  m.def(shift).dtypes<float, double>().backward(shift_backward);
  m.def(total);
}
