// Ops that know nothing of opwright, each with one of the faults that extensions have.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <csignal>
#include <string>

namespace {

using at::Tensor;

Tensor doubled(const Tensor& x) {
  Tensor out = at::empty(x.sizes(), x.options());
  for (int64_t i = 0; i < x.numel(); ++i) out.data_ptr<float>()[i] = 2 * x.data_ptr<float>()[i];
  return out;
}

Tensor right(const Tensor& x) { return doubled(x.contiguous()); }

Tensor refuses_strides(const Tensor& x) {
  TORCH_CHECK(x.is_contiguous());
  return doubled(x);
}

void clear_first(const Tensor& x) { *x.data_ptr<float>() = 0; }

Tensor writes_input(const Tensor& x) {
  clear_first(x);
  return right(x);
}

Tensor returns_input(const Tensor& x) { return x.alias(); }

Tensor crashes(const Tensor& x) {
  std::raise(SIGSEGV);
  return x;
}

}  // namespace

TORCH_LIBRARY(unported, m) {
  for (const char* name : {"ignores_strides", "refuses_strides", "writes_input", "returns_input",
                           "wrong_fake", "wrong_gradient", "no_gradient", "crashes"}) {
    m.def((std::string(name) + "(Tensor x) -> Tensor").c_str());
  }
  m.def("stale_version(Tensor! x) -> ()");
}

TORCH_LIBRARY_IMPL(unported, CPU, m) {
  m.impl("ignores_strides", &doubled);
  m.impl("refuses_strides", &refuses_strides);
  m.impl("writes_input", &writes_input);
  m.impl("returns_input", &returns_input);
  m.impl("stale_version", &clear_first);
  m.impl("crashes", &crashes);
  for (const char* name : {"wrong_fake", "wrong_gradient", "no_gradient"}) m.impl(name, &right);
}
