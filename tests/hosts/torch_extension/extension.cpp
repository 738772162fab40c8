// An extension that uses only PyTorch's stable ABI.
#include <torch/csrc/stable/ops.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <opwright/torch_stable.hpp>

namespace ow = opwright;
using torch::stable::Tensor;

OPWRIGHT_OP(scale, (const Tensor& x, double by = 2.0) -> Tensor) {
  Tensor out = torch::stable::clone(torch::stable::contiguous(x));
  for (int64_t i = 0; i < out.numel(); ++i)
    out.mutable_data_ptr<float>()[i] *= static_cast<float>(by);
  return out;
}

OPWRIGHT_OP(describe, (const std::optional<Tensor>& x, const std::vector<int64_t>& sizes,
                       const std::string& text = "ab", bool flag = true) -> std::tuple<int64_t, bool>) {
  return {(x ? x->numel() : 0) + sizes.back() + static_cast<int64_t>(text.size()), flag};
}

OPWRIGHT_OP(forgets, ([[maybe_unused]] const Tensor& x) -> void) {}

namespace {

void fill(Tensor& out, double value) { torch::stable::fill_(out, value); }

void fill_const(const Tensor& out, double value) { torch::stable::fill_(out, value); }

template <class T>
T same(const Tensor& /*x*/, T value) noexcept {
  return value;
}

template <class T>
void define_same(torch::stable::detail::StableLibrary& m, const char* name) {
  ow::def<&same<T>>(m, name, ow::arg("x"), ow::arg("value"));
}

}  // namespace

OPWRIGHT_OP(narrow_pair, (const Tensor& x, int8_t add, uint64_t scale) -> std::pair<float, uint64_t>) {
  return {static_cast<float>(x.numel() + add) / 2, 2 * scale};
}

STABLE_TORCH_LIBRARY(stable_ops, m) {
  ow::def(m, "stable_ops::scale", scale);
  ow::def<&fill>(m, "stable_ops::fill", ow::arg("out"), ow::kw_only(), ow::arg("value") = 1.5);
  ow::def<&fill_const>(m, "stable_ops::fill.gpu", ow::arg("out"), ow::arg("value"))
      .mutates("out")
      .runs_on("CUDA");
  ow::def(m, "stable_ops::describe", describe);
  ow::def(m, "stable_ops::forgets", forgets);
  ow::def(m, "stable_ops::narrow_pair", narrow_pair);
  using std::array, std::optional, std::vector, torch::headeronly::HeaderOnlyArrayRef;
  define_same<int>(m, "stable_ops::same_int32");
  define_same<uint8_t>(m, "stable_ops::same_uint8");
  define_same<float>(m, "stable_ops::same_float32");
  define_same<long double>(m, "stable_ops::same_long_double");
  define_same<optional<int16_t>>(m, "stable_ops::same_optional");
  define_same<optional<bool>>(m, "stable_ops::same_optional_bool");
  define_same<optional<std::string_view>>(m, "stable_ops::same_optional_text");
  define_same<array<int64_t, 1>>(m, "stable_ops::same_array");
  define_same<optional<array<float, 2>>>(m, "stable_ops::same_optional_array");
  define_same<vector<optional<int>>>(m, "stable_ops::same_optionals");
  define_same<vector<array<int8_t, 2>>>(m, "stable_ops::same_nested");
  define_same<vector<std::string_view>>(m, "stable_ops::same_texts");
  define_same<optional<HeaderOnlyArrayRef<double>>>(m, "stable_ops::same_borrowed");
  define_same<vector<torch::headeronly::ScalarType>>(m, "stable_ops::same_dtypes");
  define_same<optional<torch::stable::Device>>(m, "stable_ops::same_device");
  ow::def(m, "scale_without_a_namespace", scale);
}
