// ATen ops for test_schema.py and test_types.py.
#include <ATen/ops/full.h>
#include <ATen/ops/rand.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include <opwright/torch.hpp>

namespace ow = opwright;
using at::Tensor;

enum class Reduction : uint8_t { sum, mean };

template <>
struct opwright::Convert<Reduction> {
  using As = std::string;
  static Reduction from(const std::string& name) {
    if (name != "sum" && name != "mean") throw std::invalid_argument("expected sum or mean");
    return name == "sum" ? Reduction::sum : Reduction::mean;
  }
  static std::string to(Reduction value) { return value == Reduction::sum ? "sum" : "mean"; }
};

OPWRIGHT_OP(reduce, (const Tensor& x, Reduction how = Reduction::mean) -> Tensor) {
  return how == Reduction::sum ? x.sum() : x.mean();
}

constexpr double kEps = 1e-6;

OPWRIGHT_OP(shift, (const Tensor& x, double eps = kEps, int block = 2 * 8) -> Tensor) {
  return x.add(eps * block);
}

OPWRIGHT_OP(enums,
            (at::ScalarType dtype = at::kBFloat16, at::Layout layout = at::kStrided,
             at::MemoryFormat format = at::MemoryFormat::ChannelsLast, at::Device device = at::kCPU)
                -> std::string) {
  return c10::str(dtype, " ", layout, " ", format, " ", device);
}

OPWRIGHT_OP(defaults, (at::IntArrayRef stride = {1, -2}, double low = -INFINITY,
                       const std::string& text = "a\"b\n", float eps = 1e-5F,
                       const std::optional<std::string>& name = std::nullopt)
                          -> std::tuple<std::vector<int64_t>, double, std::string, bool, bool>) {
  return {stride.vec(), low, text, eps == 1e-5F, name.has_value()};
}

OPWRIGHT_OP(unnamed, (const Tensor& x, int /*unused*/, const std::optional<Tensor>&) -> Tensor) {
  return x.clone();
}

OPWRIGHT_OP(mixed,
            (const Tensor& x, bool second)
                -> std::tuple<Tensor, std::optional<Tensor>, std::vector<Tensor>, int, double>) {
  return {x.add(1), second ? std::optional(x.add(2)) : std::nullopt, {x.add(3), x.add(4)}, 5, 6.5};
}

OPWRIGHT_OP(noise,
            (const Tensor& x, std::optional<at::Generator> generator = std::nullopt) -> Tensor) {
  return at::rand(x.sizes(), std::move(generator));
}

OPWRIGHT_OP(filled, (c10::SymInt count, const at::Scalar& value,
                     std::optional<at::Device> device = std::nullopt)
                        -> Tensor) {
  return at::full_symint({std::move(count)}, value, at::TensorOptions().device(device));
}

namespace {

template <class T>
T echo(T value) {
  return value;
}

int64_t total(at::ArrayRef<at::IntArrayRef> rows, at::OptionalIntArrayRef more) {
  int64_t sum = 0;
  for (const at::IntArrayRef row : rows) {
    for (const int64_t value : row) sum += value;
  }
  for (const int64_t value : more.value_or(at::IntArrayRef())) sum += value;
  return sum;
}

uint64_t huge() { return UINT64_MAX; }

Tensor axpy(const Tensor& x, const Tensor& y, double alpha) { return y.add(x, alpha); }

Tensor& axpy_out(const Tensor& x, const Tensor& y, double alpha, Tensor& out) {
  return out.copy_(axpy(x, y, alpha));
}

void scale_into(Tensor out, Tensor& x, int64_t factor) {  // NOLINT(performance-*)
  out.copy_(x.mul(factor));
}

}  // namespace

OPWRIGHT_LIBRARY(schemas, m) {
  using ow::arg;
  m.def(reduce, arg("how") = Reduction::mean);
  m.def(shift, arg("eps") = kEps, arg("block") = 2 * 8);
  m.def(shift, arg("input"), ow::kw_only(), arg("epsilon") = 0.5, arg("size") = 2).name("renamed");
  m.def(enums);
  m.def(defaults);
  m.def(unnamed);
  m.def(mixed);
  m.def(noise)
      .fake(ow::like("x", at::kFloat))
      .tags(at::Tag::nondeterministic_seeded, "dynamic_output_shape");
  m.def(filled).fake([](c10::SymInt count, const at::Scalar& value, std::optional<at::Device>) {
    return at::full_symint({std::move(count)}, value, at::TensorOptions(at::kMeta));
  });

  m.def<&axpy>("axpy", arg("x"), arg("y"), arg("alpha") = 1.0)
      .doc("Computes alpha x + y.")
      .tags("pointwise");
  m.def<&axpy_out>("axpy", arg("x"), arg("y"), arg("alpha") = 1.0, ow::kw_only(), arg("out"))
      .overload("out");
  m.def<&scale_into>("scale_into", arg("out"), arg("x"), arg("factor")).mutates("out").reads("x");
  m.def<&scale_into>("written").schema("(Tensor! result, Tensor input, *, int factor=3) -> ()");
  m.def<&axpy_out>("written_out")
      .schema("written_out(Tensor x, Tensor y, float alpha, Tensor(a!) out) -> Tensor(a!)");

  const arg value("value");
  m.def<&echo<int8_t>>("int8", value);
  m.def<&echo<int>>("int32", value);
  m.def<&echo<uint64_t>>("uint64", value);
  m.def<&echo<float>>("float32", value);
  m.def<&echo<at::Half>>("float16", value);
  m.def<&echo<at::Scalar>>("scalar", value);
  m.def<&echo<c10::SymInt>>("symint", value);
  m.def<&echo<at::Device>>("device", value = at::Device(at::kCUDA, 1));
  m.def<&echo<std::vector<int>>>("ints", value = {3, 4});
  m.def<&echo<std::array<bool, 2>>>("pair", value);
  m.def<&echo<std::vector<std::string>>>("strings", value);
  m.def<&echo<std::optional<std::vector<double>>>>("maybe_reals", value = std::nullopt);
  m.def<&echo<std::vector<Reduction>>>("reductions", value);
  m.def<&total>("total", arg("rows"), arg("more") = std::nullopt);
  m.def<&huge>("huge");
}
