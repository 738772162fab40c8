// An extension that uses only PyTorch's stable ABI.
#include <torch/csrc/stable/ops.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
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

}  // namespace

STABLE_TORCH_LIBRARY(stable_ops, m) {
  ow::def(m, "stable_ops::scale", scale);
  ow::def<&fill>(m, "stable_ops::fill", ow::arg("out"), ow::kw_only(), ow::arg("value") = 1.5);
  ow::def<&fill_const>(m, "stable_ops::fill.gpu", ow::arg("out"), ow::arg("value"))
      .mutates("out")
      .runs_on("CUDA");
  ow::def(m, "stable_ops::describe", describe);
  ow::def(m, "stable_ops::forgets", forgets);
  ow::def(m, "scale_without_a_namespace", scale);
}
