// Small ops that between them use all that a portable kernel can ask of a host.
//
// tests/hosts/onnxruntime/version_1.onnxtxt is a stored model of these ops: do not change their
// signatures, except by adding arguments with defaults at the end.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <opwright/kernel.hpp>

#include "simulated_driver.hpp"

using opwright::In, opwright::InOut, opwright::Out, opwright::zeroed;

namespace {

std::string text(int64_t value) { return std::to_string(value); }
std::string text(double value) { return opwright::detail::python_real_text(value); }
std::string text(const std::string& value) { return "'" + value + "'"; }

template <class T>
std::string text(const std::optional<T>& value) {
  return value ? text(*value) : "None";
}

template <class T>
std::string text(const std::vector<T>& items) {
  std::string all;
  for (const T& item : items) all += (all.empty() ? "" : ", ") + text(item);
  return "[" + all + "]";
}

}  // namespace

OPWRIGHT_KERNEL(copy, (In<T, "..."> x, Out<T, "..."> out)) {
  std::copy_n(x.data(), x.numel(), out.data());
}

// Writes its arguments as Python would, behind the bytes of `x`.
OPWRIGHT_KERNEL(echo, (In<uint8_t, "n"> x, Out<uint8_t, "200", zeroed> out, int32_t count,
                       double real = 0.5, bool flag = false, const std::string& name = "",
                       const std::vector<int64_t>& sizes = {1},
                       const std::vector<double>& weights = {2}, std::optional<int64_t> limit = 3,
                       const std::vector<std::vector<int64_t>>& nested = {},
                       const std::vector<std::string>& names = {})) {
  const std::string all = std::string(x.data(), x.data() + x.numel()) + text(int64_t{count}) + " " +
                          text(real) + (flag ? " True " : " False ") + text(name) + " " +
                          text(sizes) + " " + text(weights) + " " + text(limit) + " " +
                          text(nested) + " " + text(names);
  ctx.check(all.size() <= 200, "the text is too long");
  std::copy(all.begin(), all.end(), out.data());
}

OPWRIGHT_KERNEL(affine, (In<T, "... n"> x, Out<T, "... n"> out, double scale = 2,
                         std::optional<In<T, "n">> bias = std::nullopt,
                         std::optional<In<T, "... n">> residual = std::nullopt)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    out[i] =
        T(scale) * x[i] + (bias ? (*bias)[i % x.size(1)] : 0) + (residual ? (*residual)[i] : 0);
  }
}

// It gives no gradient for the bias.
OPWRIGHT_KERNEL(affine_backward, (In<T, "... n"> grad_out, Out<T, "... n"> grad_x,
                                  Out<T, "... n"> grad_residual, double scale)) {
  for (int64_t i = 0; i < grad_out.numel(); ++i) {
    grad_x[i] = T(scale) * grad_out[i];
    grad_residual[i] = grad_out[i];
  }
}

OPWRIGHT_KERNEL(weigh, (In<float, "... n"> x, In<float, "n"> w, Out<float, "... n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * w[i % w.numel()];
}

OPWRIGHT_KERNEL(weigh_backward,
                (In<float, "... n"> grad_out, In<float, "... n"> x, In<float, "n"> w,
                 Out<float, "... n"> grad_x, Out<float, "n", zeroed> grad_w)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    grad_x[i] = grad_out[i] * w[i % w.numel()];
    grad_w[i % w.numel()] += grad_out[i] * x[i];
  }
}

// The visible results stand on both sides of a hidden one.
OPWRIGHT_KERNEL(peak, (In<T, "... n"> x, Out<T, "..."> value, Out<int32_t, "..."> hidden_index,
                       Out<int32_t, "..."> index, Out<T, "..."> lowest)) {
  ctx.check(x.size(1) > 0, "a row is empty");
  for (int64_t row = 0; row < x.size(0); ++row) {
    const T* first = &x(row, 0);
    const auto [low, high] = std::minmax_element(first, first + x.size(1));
    value[row] = *high;
    lowest[row] = *low;
    hidden_index[row] = index[row] = static_cast<int32_t>(high - first);
  }
}

// It does not take the gradient of `lowest`.
OPWRIGHT_KERNEL(peak_backward, (In<T, "..."> grad_value, In<int32_t, "..."> hidden_index,
                                Out<T, "... n", zeroed> grad_x, [[maybe_unused]] int64_t n)) {
  for (int64_t row = 0; row < grad_x.size(0); ++row) {
    grad_x(row, hidden_index[row]) = grad_value[row];
  }
}

OPWRIGHT_KERNEL(histogram,
                (In<int32_t, "n"> x, Out<int32_t, "bins", zeroed> out, int64_t bins = 4)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    ctx.check(x[i] >= 0 && x[i] < bins, "a value is in no bin");
    ++out[x[i]];
  }
}

OPWRIGHT_KERNEL(windows, (In<float, "... n"> x, Out<float, "... count size"> out, int64_t size)) {
  for (int64_t row = 0; row < out.size(0); ++row) {
    for (int64_t i = 0; i < out.size(1); ++i) {
      for (int64_t j = 0; j < size; ++j) out(row, i, j) = x(row, i + j);
    }
  }
}

OPWRIGHT_KERNEL(positive, (In<float, "n"> x, Out<float, "n"> out, Out<int64_t, ""> count,
                           int64_t miscount = 0)) {
  const float* end =
      std::copy_if(x.data(), x.data() + x.numel(), out.data(), [](float v) { return v > 0; });
  count() = end - out.data() + miscount;
}

OPWRIGHT_KERNEL(accumulate, (InOut<float, "n"> total, In<float, "n"> x, Out<float, "n"> before)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    before[i] = total[i];
    total[i] += x[i];
  }
}

OPWRIGHT_KERNEL(increment,
                (InOut<float, "..."> x, std::optional<InOut<float, "...">> old = std::nullopt)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (old) (*old)[i] = x[i];
    x[i] += 1;
  }
}

OPWRIGHT_KERNEL(require_positive, (In<float, "..."> x)) {
  for (int64_t i = 0; i < x.numel(); ++i) ctx.check(x[i] > 0, "a value is not positive");
}

// Sums each row in an inner loop. With `meet`, it fails unless two threads take part.
OPWRIGHT_KERNEL(row_sums, (In<int32_t, "m n"> x, Out<int32_t, "m"> out, bool meet = false)) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> arrived = 0;
  const auto sum_row = [&](int64_t row) {
    for (++arrived; meet && arrived < 2; std::this_thread::yield()) {
      ctx.check(std::chrono::steady_clock::now() < deadline, "no second thread came");
    }
    auto* sum = ctx.template scratch<int32_t>(1);
    ctx.check(reinterpret_cast<uintptr_t>(sum) % 64 == 0, "scratch memory is not aligned");
    *sum = 0;
    const auto add = [&](int64_t i) {
      ctx.check(x(row, i) >= 0, "a value is negative");
      opwright::atomic_add(*sum, x(row, i));
    };
    ctx.parallel_for(x.size(1), add, /*grain=*/1);
    out[row] = *sum;
  };
  ctx.parallel_for(x.size(0), sum_row, /*grain=*/1);
}

OPWRIGHT_KERNEL(square, (In<float, "..."> x, Out<float, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] * x[i];
}

OPWRIGHT_KERNEL(square_backward,
                (In<float, "..."> grad_out, In<float, "..."> x, Out<float, "..."> grad_x)) {
  for (int64_t i = 0; i < x.numel(); ++i) grad_x[i] = 2 * x[i] * grad_out[i];
}

OPWRIGHT_KERNEL(square_backward_backward,
                (In<float, "..."> grad_grad_x, In<float, "..."> grad_out, In<float, "..."> x,
                 Out<float, "..."> grad_grad_out, Out<float, "..."> grad_x)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    grad_grad_out[i] = 2 * x[i] * grad_grad_x[i];
    grad_x[i] = 2 * grad_out[i] * grad_grad_x[i];
  }
}

OPWRIGHT_KERNEL(square_jvp,
                (In<float, "..."> tangent_x, In<float, "..."> x, Out<float, "..."> tangent_out)) {
  for (int64_t i = 0; i < x.numel(); ++i) tangent_out[i] = 2 * x[i] * tangent_x[i];
}

// These two differ, so that a test sees which one ran.
OPWRIGHT_KERNEL(which, (In<float, "n"> x, Out<float, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + 1;
}
OPWRIGHT_KERNEL(which_other, (In<float, "n"> x, Out<float, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + 2;
}
OPWRIGHT_KERNEL(which_batched, (In<float, "b n"> x, Out<float, "b n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + 3;
}

// Scales the positive values, in the order of the simulated driver's stream.
OPWRIGHT_CUDA_KERNEL(on_stream, (In<float, "n"> x, Out<float, "n", zeroed> out,
                                 Out<int64_t, ""> count, double factor)) {
  auto* scaled = ctx.template scratch<float>(x.numel());
  ctx.stream()->queue.emplace_back([=] {
    count() = 0;
    for (int64_t i = 0; i < x.numel(); ++i) {
      scaled[i] = static_cast<float>(factor) * x[i];
      if (x[i] > 0) out[count()++] += scaled[i];
    }
  });
}

OPWRIGHT_LIBRARY(probe, m) {
  m.def(copy)
      .dtypes<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
              opwright::float16, opwright::bfloat16, float, double>();
  m.def(echo);
  m.def(affine).dtypes<float, double>().backward(affine_backward);
  m.def(weigh).backward(weigh_backward);
  m.def(peak).dtypes<float, double>().saved_only("hidden_index").backward(peak_backward);
  m.def(histogram);
  m.def(windows).shape([](opwright::Dims& d) { d["count"] = d["n"] - d["size"] + 1; });
  m.def(positive).trim("out", "count");
  m.def(accumulate);
  m.def(increment);
  m.def(require_positive).side_effects();
  m.def(row_sums);
  m.def(square).backward(square_backward);
  m.def(square_backward).backward(square_backward_backward);
  m.def(square).overload("forward_mode").jvp(square_jvp);
  m.def(which).cpu(which_other).vmap(which_batched);
  m.def(on_stream).trim("out", "count");
}
