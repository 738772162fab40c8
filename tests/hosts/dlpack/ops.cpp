// Ops that show what a host has handed to a kernel.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::InOut, ow::Out;

namespace {

/// Waits for another thread, but not for ever.
template <class Condition>
bool eventually(Condition condition) {
  for (int tries = 0; tries < 20'000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

/// Registered for CUDA, but plain CPU code: it lets a stand-in for CuPy check the host's part.
void pretend_cuda(ow::Context<ow::Device::cuda> ctx, InOut<float, "n"> x,
                  Out<int64_t, "2", ow::zeroed> seen, Out<int64_t, ""> count) {
  auto* doubled = ctx.scratch<float>(x.numel());
  for (int64_t i = 0; i < x.numel(); ++i) x[i] = doubled[i] = 2 * x[i];
  seen[0] += reinterpret_cast<int64_t>(ctx.stream()) + ctx.device_index();
  count() = 1;
}

void pretend_cuda_lists(ow::Context<ow::Device::cuda> /*ctx*/, ow::List<InOut<float, "n">> xs,
                        In<float, "... 2", ow::broadcast> add, In<float, "..."> /*batch*/,
                        ow::Random random) {
  for (const auto& x : xs) x[0] += add(add.size(0) - 1, 1) + random.uniform(0);
}

}  // namespace

OPWRIGHT_KERNEL(copy, (In<T, "..."> x, Out<T, "..."> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = x[i]; });
}

OPWRIGHT_KERNEL(copy_strided, (In<float, "... n", ow::strided> x, Out<float, "... n"> out,
                               Out<int64_t, ""> address)) {
  for (int64_t i = 0; i < x.size(0); ++i) {
    for (int64_t j = 0; j < x.size(1); ++j) out(i, j) = x(i, j);
  }
  address() = reinterpret_cast<int64_t>(x.data());
}

OPWRIGHT_KERNEL(address, (In<float, "..."> x, Out<int64_t, ""> out)) {
  out() = reinterpret_cast<int64_t>(x.data());
}

OPWRIGHT_KERNEL(accumulate, (InOut<float, "..."> total, In<float, "..."> x)) {
  for (int64_t i = 0; i < x.numel(); ++i) total[i] += x[i];
}

OPWRIGHT_KERNEL(exchange, (InOut<float, "..."> a, InOut<float, "..."> b)) {
  for (int64_t i = 0; i < a.numel(); ++i) std::swap(a[i], b[i]);
}

OPWRIGHT_KERNEL(affine, (In<double, "... n"> x, In<double, "n"> weight, Out<double, "... n"> out,
                         std::optional<In<double, "n">> bias = std::nullopt, double scale = 1.0)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t j = i % weight.numel();
    out[i] = scale * x[i] * weight[j] + (bias ? (*bias)[j] : 0);
  }
}

OPWRIGHT_KERNEL(affine_backward, (In<double, "... n"> grad_out, In<double, "... n"> x,
                                  In<double, "n"> weight, Out<double, "... n"> grad_x,
                                  Out<double, "n", ow::zeroed> grad_weight, double scale)) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t j = i % weight.numel();
    grad_x[i] = scale * grad_out[i] * weight[j];
    grad_weight[j] += scale * grad_out[i] * x[i];
  }
}

OPWRIGHT_KERNEL(echo,
                (Out<double, "5"> out, int8_t small, bool flag = true,
                 std::string_view text = "abc", const std::vector<std::vector<double>>& lists = {},
                 std::optional<int64_t> maybe = std::nullopt)) {
  out[0] = small;
  out[1] = flag ? 1 : 0;
  out[2] = static_cast<double>(text.size());
  out[3] = 0;
  for (const auto& list : lists) {
    for (const double item : list) out[3] += item;
  }
  out[4] = static_cast<double>(maybe.value_or(-1));
}

OPWRIGHT_KERNEL(first, (Out<int64_t, "n"> out, Out<int64_t, ""> count, int64_t n, int64_t rows)) {
  for (int64_t i = 0; i < n; ++i) out[i] = i;
  count() = rows;
}

OPWRIGHT_KERNEL(shift_by_number, (In<double, "..."> x, Out<double, "..."> out, double by)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + by;
}

OPWRIGHT_KERNEL(shift_by_array,
                (In<double, "..."> x, In<double, "..."> by, Out<double, "..."> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + by[i];
}

// Sets flags[0], and waits until someone sets flags[1].
OPWRIGHT_KERNEL(handshake, (InOut<int64_t, "2"> flags)) {
  __atomic_store_n(&flags[0], 1, __ATOMIC_SEQ_CST);
  ctx.check(eventually([&] { return __atomic_load_n(&flags[1], __ATOMIC_SEQ_CST) != 0; }),
            "nobody answered");
}

// Ends only if all of the host's threads work at once.
OPWRIGHT_KERNEL(meet, (Out<int64_t, ""> threads)) {
  std::atomic<int64_t> arrived = 0;
  const auto arrive = [&](int64_t) {
    ++arrived;
    ctx.check(eventually([&] { return arrived == ctx.thread_count(); }), "a thread is missing");
  };
  ctx.parallel_for(ctx.thread_count(), arrive, 1);
  threads() = arrived;
}

OPWRIGHT_KERNEL(visit, (Out<int64_t, "n n", ow::zeroed> visits, int64_t n, int64_t fail_at = -1)) {
  const auto visit_row = [&](int64_t i) {
    ctx.check(i != fail_at, "a worker failed");
    ctx.parallel_for(n, [&](int64_t j) { ++visits(i, j); }, 1);
  };
  ctx.parallel_for(n, visit_row, 1);
}

OPWRIGHT_LIBRARY(arrays, m) {
  m.def(copy)
      .dtypes<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
              ow::float16, ow::bfloat16, float, double>();
  m.def(copy_strided);
  m.def(address);
  m.def(accumulate);
  m.def(exchange);
  m.def(affine, ow::kw_only(), ow::arg("scale"))
      .backward(affine_backward)
      .doc("Computes scale * x * weight + bias.");
  m.def(echo);
  m.def(first).trim("out", "count");
  m.def(shift_by_number).name("shift");
  m.def(shift_by_array).name("shift").overload("array");
  m.def(handshake);
  m.def(meet);
  m.def(visit);
  m.def<&pretend_cuda>("pretend_cuda", ow::arg("x")).returns("seen", "count").trim("seen", "count");
  m.def<&pretend_cuda_lists>("pretend_cuda_lists");
  m.def(address).name("twin");
}

OPWRIGHT_LIBRARY(other_arrays, m) { m.def(address).name("twin"); }
