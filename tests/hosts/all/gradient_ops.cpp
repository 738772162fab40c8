// Ops whose derivatives depend on what a host hands them.
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out, opwright::saved_only, opwright::zeroed;

OPWRIGHT_KERNEL(positives, (In<float, "n"> x, Out<float, "n"> values,
                            Out<int64_t, "n", saved_only> index, Out<int64_t, ""> count)) {
  count() = 0;
  for (int64_t i = 0; i < x.numel(); ++i) index[i] = 0;  // What the memory may have held.
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (x[i] <= 0) continue;
    values[count()] = x[i];
    index[count()++] = i;
  }
}

OPWRIGHT_KERNEL(positives_backward, (In<float, "c"> grad_values, In<int64_t, "c"> index,
                                     Out<float, "n", zeroed> grad_x, [[maybe_unused]] int64_t n)) {
  for (int64_t i = 0; i < index.numel(); ++i) grad_x[index[i]] = grad_values[i];
}

// Its shape text asks for all the rows.
OPWRIGHT_KERNEL(padded_backward, (In<float, "n"> grad_values, In<int64_t, "n"> index,
                                  In<int64_t, ""> count, Out<float, "n", zeroed> grad_x)) {
  for (int64_t i = 0; i < count(); ++i) grad_x[index[i]] = grad_values[i];
}

OPWRIGHT_KERNEL(positives_jvp, (In<float, "n"> tangent_x, In<int64_t, "c"> index,
                                Out<float, "c"> tangent_values)) {
  for (int64_t i = 0; i < index.numel(); ++i) tangent_values[i] = tangent_x[index[i]];
}

OPWRIGHT_KERNEL(pair, (In<float, "n"> x, Out<float, "n"> first, Out<float, "n"> second)) {
  for (int64_t i = 0; i < x.numel(); ++i) first[i] = second[i] = x[i];
}

// It tells whether it was given the second gradient.
OPWRIGHT_KERNEL(pair_backward,
                (In<float, "n"> grad_first, std::optional<In<float, "n">> grad_second,
                 Out<float, "n"> grad_x)) {
  for (int64_t i = 0; i < grad_first.numel(); ++i) grad_x[i] = grad_second ? 1 : -1;
}

OPWRIGHT_KERNEL(gain, (In<float, "..."> x, In<float, ""> w, Out<float, "..."> out, double by = 1)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = static_cast<float>(by) * x[i] * w();
}

OPWRIGHT_KERNEL(gain_backward,
                (In<float, "..."> grad_out, In<float, "..."> x, In<float, ""> w,
                 Out<float, "..."> grad_x, Out<float, "", zeroed> grad_w, double by)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    grad_x[i] = static_cast<float>(by) * grad_out[i] * w();
    grad_w() += static_cast<float>(by) * grad_out[i] * x[i];
  }
}

OPWRIGHT_KERNEL(gain_jvp, (In<float, "..."> tangent_x, In<float, ""> tangent_w, In<float, "..."> x,
                           In<float, ""> w, Out<float, "..."> tangent_out, double by)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    tangent_out[i] = static_cast<float>(by) * (tangent_x[i] * w() + x[i] * tangent_w());
  }
}

OPWRIGHT_KERNEL(running_sum, (In<float, "... n"> x, Out<float, "... n"> out)) {
  for (int64_t row = 0; row < x.size(0); ++row) {
    float sum = 0;
    for (int64_t i = 0; i < x.size(1); ++i) out(row, i) = sum += x(row, i);
  }
}

// Their rules see only a smaller tensor than the one that they are for.
OPWRIGHT_ELEMENTWISE(shift, (auto x, auto by)) { return x + by; }
OPWRIGHT_ELEMENTWISE(shift_jvp, (auto tangent_x)) { return tangent_x; }

OPWRIGHT_KERNEL(row_sums, (In<float, "m n"> x, Out<float, "m", zeroed> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i / x.size(1)] += x[i];
}

OPWRIGHT_ELEMENTWISE(unchanged, (auto value)) { return value; }

OPWRIGHT_LIBRARY(gradients, m) {
  m.def(shift).dtypes<float>().non_differentiable("by").jvp(shift_jvp);
  m.def(unchanged).dtypes<float>();
  m.def(row_sums)
      .backward("unchanged", opwright::bind("value", "grad_out"))
      .jvp("unchanged", opwright::bind("value", "tangent_x"));
  const auto define = [&](const char* name) {
    return m.def(positives).name(name).trim("values", "count").trim("index", "count");
  };
  define("positives").backward(positives_backward);
  define("padded").backward(padded_backward);
  define("forward_mode").jvp(positives_jvp);
  m.def(pair).backward(pair_backward);
  m.def(gain).backward(gain_backward).jvp(gain_jvp);
  m.def(running_sum).vmap("running_sum");
}
