// Functions as existing extensions write them. Most are registered three times: by hand in
// `original`, with `.as_is()` in `as_is`, and without it in `checked`.
#include <ATen/ops/cat.h>
#include <torch/custom_class.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <opwright/torch.hpp>

namespace ow = opwright;
using at::Tensor;

namespace {

int64_t address_of(const Tensor& x) { return reinterpret_cast<int64_t>(x.const_data_ptr()); }

void store(Tensor& cache, const Tensor& value, int64_t slot) { cache.select(0, slot).copy_(value); }

// It writes as kernels do, unseen by PyTorch.
void poke(const Tensor& x) { *static_cast<float*>(x.mutable_data_ptr()) += 1; }

void copy_first(Tensor target, Tensor& source) {  // NOLINT(performance-unnecessary-value-param)
  target.copy_(source);
}

// It writes to none of its arguments.
Tensor rebinds(Tensor& x, std::optional<Tensor>& bias, std::vector<Tensor>& more) {
  const auto sizes = x.sizes().vec();
  x = x.contiguous().view(-1).to(at::kDouble);
  bias = bias ? bias->contiguous().view(-1) : x.new_ones({1});
  more.push_back(*bias);
  for (Tensor& each : more) x = x.add(each.reshape(-1));
  return x.to(at::kFloat).view(sizes);
}

Tensor doubled(const Tensor& x, std::optional<Tensor>& out) {
  return out ? out->copy_(x * 2) : x * 2;
}

std::tuple<Tensor, Tensor> doubled_and_sum(const Tensor& x, std::optional<Tensor>& out) {
  return {doubled(x, out), x.sum()};
}

Tensor doubled_backward(const Tensor& grad, std::optional<Tensor>& into) {
  return doubled(grad, into);
}

Tensor shifted(const Tensor& x, int64_t steps) { return steps == 0 ? x : x + steps; }

Tensor identity_backward(const Tensor& grad) { return grad.clone(); }

std::vector<Tensor> halves(const Tensor& x) { return (x * 2).chunk(2, -1); }

Tensor first_row(const Tensor& x) { return x.select(0, 0); }

std::vector<Tensor> rows_of(const Tensor& x) { return x.unbind(); }

Tensor& ones_out(int64_t count, Tensor& out) {
  out.resize_({count}).fill_(1);
  return out;
}

Tensor pick(const Tensor& input, const Tensor& rows) { return input.index_select(0, rows); }

Tensor pick_fake(const Tensor& input, const Tensor& rows) {
  return input.new_empty_symint({rows.sym_size(0), input.sym_size(1)});
}

Tensor pick_backward(const Tensor& grad, const Tensor& rows, const c10::SymInt& height,
                     const c10::SymInt& width) {
  return grad.new_zeros_symint({height, width}).index_add(0, rows, grad);
}

Tensor total(const Tensor& x, const std::optional<Tensor>& bias) {
  return bias ? x.sum(at::kDouble) + bias->sum(at::kDouble) : x.sum(at::kDouble);
}

std::tuple<Tensor, std::optional<Tensor>> total_backward(const Tensor& grad,
                                                         c10::SymIntArrayRef sizes,
                                                         at::ScalarType dtype,
                                                         at::OptionalSymIntArrayRef bias_sizes) {
  const auto spread = [&](c10::SymIntArrayRef to) {
    return grad.expand_symint(to).to(dtype, false, true);
  };
  return {spread(sizes), bias_sizes ? std::optional(spread(*bias_sizes)) : std::nullopt};
}

std::tuple<Tensor, Tensor, Tensor> largest(const Tensor& x) {
  TORCH_CHECK(x.scalar_type() == at::kFloat || x.scalar_type() == at::kDouble);
  const auto [values, places] = x.max(0);
  return {values, places, x.sum()};
}

Tensor center(const Tensor& x, Tensor& running_mean) {
  running_mean.lerp_(x.mean(0), 0.5);
  return x - x.mean(0);
}

Tensor center_backward(const Tensor& grad) { return grad - grad.mean(0); }

Tensor squared(const Tensor& x) { return x * x; }

struct Counter : torch::CustomClassHolder {
  int64_t count = 0;
};

int64_t count_elements(const c10::intrusive_ptr<Counter>& counter, const Tensor& x) {
  return counter->count += x.numel();
}

Tensor weigh(const c10::Dict<std::string, Tensor>& parts,
             const c10::Dict<std::string, double>& weights) {
  Tensor sum = at::zeros({});
  for (const auto& part : parts) {
    TORCH_CHECK(part.value().is_contiguous());
    sum = sum + part.value() * weights.at(part.key());
  }
  return sum;
}

Tensor spans(const Tensor& x, const std::vector<std::tuple<int64_t, int64_t>>& ranges) {
  std::vector<Tensor> pieces;
  pieces.reserve(ranges.size());
  for (const auto& [begin, end] : ranges) pieces.push_back(x.slice(0, begin, end));
  return at::cat(pieces);
}

std::vector<std::tuple<Tensor, int64_t>> repeat_each(
    const std::vector<std::tuple<Tensor, int64_t>>& items) {
  std::vector<std::tuple<Tensor, int64_t>> repeated;
  repeated.reserve(items.size());
  for (const auto& [x, times] : items) repeated.emplace_back(x.repeat({times}), times);
  return repeated;
}

constexpr const char* kAddress = "address_of(Tensor x) -> int";
constexpr const char* kStore = "store(Tensor! cache, Tensor value, int slot) -> ()";
constexpr const char* kPoke = "poke(Tensor! x) -> ()";
constexpr const char* kDoubled =
    "doubled(Tensor x, Tensor(out!)? out=None) -> (Tensor(out!), Tensor)";
constexpr const char* kShifted = "shifted(Tensor x, int steps) -> Tensor";
constexpr const char* kHalves = "halves(Tensor x) -> Tensor[]";
constexpr const char* kFirstRow = "first_row(Tensor(a) x) -> Tensor(a)";
constexpr const char* kOnesOut = "ones_out(int count, *, Tensor(a!) out) -> Tensor(a!)";

}  // namespace

TORCH_LIBRARY(original, m) {
  m.def(kAddress).impl("address_of", at::kCPU, address_of);
  m.def(kStore).impl("store", at::kCPU, store);
  m.def(kPoke).impl("poke", at::kCPU, poke);
  m.def(kShifted).impl("shifted", at::kCPU, shifted);
  m.def(kHalves).impl("halves", at::kCPU, halves);
  m.def(kFirstRow).impl("first_row", at::kCPU, first_row);
  m.def(kOnesOut).impl("ones_out", at::kCPU, ones_out);
}

TORCH_LIBRARY(as_is, m) {
  ow::def<&address_of>(m, "address_of").schema(kAddress).as_is();
  ow::def<&store>(m, "store").schema(kStore).as_is();
  ow::def<&poke>(m, "poke").schema(kPoke).as_is();
  ow::def<&doubled_and_sum>(m, "doubled").schema(kDoubled).as_is();
  ow::def<&shifted>(m, "shifted").schema(kShifted).as_is();
  ow::def<&doubled>(m, "cast")
      .schema(" cast (Tensor x, Tensor(a!)? out=None) -> Tensor(a!)")
      .autocast(ow::Autocast::float32, ow::cast_back)
      .as_is();
  ow::def<&halves>(m, "halves").schema(kHalves).as_is();
  ow::def<&first_row>(m, "first_row").schema(kFirstRow).as_is();
  ow::def<&ones_out>(m, "ones_out").schema(kOnesOut).as_is();
  ow::def<&squared>(m, "sparse_only", ow::arg("x")).runs_on("SparseCPU").as_is();

  ow::def<&identity_backward>(m, "identity_backward", ow::arg("grad_out"))
      .returns("grad_x")
      .as_is();
  ow::def<&shifted>(m, "differentiable_shift")
      .schema("(Tensor x, int steps) -> Tensor")
      .backward("identity_backward")
      .as_is();
  ow::def<&center_backward>(m, "center_backward", ow::arg("grad_out"))
      .returns("grad_x")
      .composite();
  ow::def<&center>(m, "center", ow::arg("x"), ow::arg("running_mean"))
      .fake(ow::like("x"))
      .backward("center_backward")
      .as_is();

  m.set_python_module("python_rules");
  ow::def<&squared>(m, "squared", ow::arg("x")).as_is();
}

TORCH_LIBRARY(checked, m) {
  ow::def<&address_of>(m, "address_of").schema(kAddress);
  ow::def<&store>(m, "store").schema(kStore);
  ow::def<&poke>(m, "poke").schema(kPoke);
  ow::def<&doubled_and_sum>(m, "doubled").schema(kDoubled).fake(doubled_and_sum);
  ow::def<&shifted>(m, "shifted").schema(kShifted).fake(ow::like("x"));
  ow::def<&halves>(m, "halves").schema(kHalves).fake(halves);
  ow::def<&first_row>(m, "first_row").schema(kFirstRow).composite();
  ow::def<&rows_of>(m, "rows_of").schema("(Tensor(a -> *) x) -> Tensor(a)[]").composite();
  ow::def<&ones_out>(m, "ones_out").schema(kOnesOut);
  ow::def<&squared>(m, "sparse_only", ow::arg("x")).runs_on(c10::DispatchKey::SparseCPU);

  ow::def<&poke>(m, "poke_undeclared")
      .schema("(Tensor data) -> ()")
      .mutates("data")
      .strided("data");
  ow::def<&copy_first>(m, "copy_first")
      .schema("(Tensor! target, Tensor! source) -> ()")
      .reads("source");
  constexpr const char* kRebinds = "(Tensor x, Tensor? bias, Tensor[] more) -> Tensor";
  ow::def<&rebinds>(m, "rebinds").schema(kRebinds).fake(ow::like("x"));
  ow::def<&rebinds>(m, "rebinds_strided").schema(kRebinds).strided().fake(ow::like("x"));
  ow::def<&rebinds>(m, "rebinds_read", ow::arg("x"), ow::arg("bias"), ow::arg("more"))
      .reads("x")
      .reads("bias")
      .reads("more")
      .any_device();
  ow::def<&rebinds>(m, "rebinds_mutated", ow::arg("x"), ow::arg("bias"), ow::arg("more"));

  ow::def<&doubled_backward>(m, "twice_backward")
      .schema("(Tensor dy, Tensor(dx!)? dx) -> Tensor(dx!)")
      .fake(ow::like("dy"));
  ow::def<&doubled>(m, "twice", ow::arg("x"), ow::arg("out") = std::nullopt)
      .returns("out")
      .fake(ow::like("x"))
      .backward("twice_backward", ow::bind("dy", "grad_out"), ow::bind("dx", "None"),
                ow::bind("out", "grad_x"));

  ow::def<&pick_backward>(m, "_pick_backward")
      .schema("(Tensor grad, Tensor rows, SymInt height, SymInt width) -> Tensor")
      .returns("grad_input")
      .any_device();
  ow::def<&pick>(m, "pick")
      .schema("(Tensor input, Tensor rows) -> Tensor")
      .fake(pick_fake)
      .backward("_pick_backward", ow::bind("grad", "grad_out"), ow::bind("height", "input.size(0)"),
                ow::bind("width", "input.size(1)"));

  ow::def<&total_backward>(m, "total_backward", ow::arg("grad_out"), ow::arg("sizes"),
                           ow::arg("dtype"), ow::arg("bias_sizes"))
      .returns("grad_x", "grad_bias")
      .any_device();
  ow::def<&total>(m, "total", ow::arg("x"), ow::arg("bias") = std::nullopt)
      .any_device()
      .backward("total_backward", ow::bind("sizes", "x.shape"), ow::bind("dtype", "x.dtype"),
                ow::bind("bias_sizes", "bias.shape"));

  ow::def<&largest>(m, "largest", ow::arg("x"))
      .returns("values", "places", "sum")
      .saved_only("sum")
      .any_device()
      .autocast(ow::Autocast::float32, ow::cast_back);

  ow::def<&center_backward>(m, "center_backward", ow::arg("grad_out"))
      .returns("grad_x")
      .composite();
  ow::def<&center_backward>(m, "center_jvp", ow::arg("tangent_x"))
      .returns("tangent_out")
      .composite();
  ow::def<&center>(m, "center", ow::arg("x"), ow::arg("running_mean"))
      .fake(ow::like("x"))
      .backward("center_backward")
      .jvp("center_jvp");

  m.class_<Counter>("Counter").def(torch::init());
  ow::def<&count_elements>(m, "count_elements", ow::arg("counter"), ow::arg("x"));
  ow::def<&weigh>(m, "weigh", ow::arg("parts"), ow::arg("weights"));
  ow::def<&spans>(m, "spans").schema("(Tensor x, (int, int)[] ranges) -> Tensor");
  ow::def<&repeat_each>(m, "repeat_each", ow::arg("items"));

  m.set_python_module("python_rules", "It comes with the tests.");
  ow::def<&squared>(m, "squared", ow::arg("x"));
  ow::def<&poke>(m, "poke_in_python").schema("(Tensor! x) -> ()");
}

OPWRIGHT_KERNEL(origin, (ow::In<T, "n"> x, ow::Out<T, "n"> out)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = 1; });
}

OPWRIGHT_LIBRARY(checked, m) { m.def(origin).dtypes<float, double>(); }
