// examples::add as one would write it by hand for ONNX Runtime, with its Lite API.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

#include <cstdint>
#include <memory>

namespace {

using Tensor = Ort::Custom::Tensor<float>;

void add(const Tensor& x, const Tensor& y, Tensor& out) {
  const float* left = x.Data();
  const float* right = y.Data();
  float* sums = out.Allocate(x.Shape());
  const int64_t count = x.NumberOfElement();
  for (int64_t i = 0; i < count; ++i) sums[i] = left[i] + right[i];
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the runtime chose the name.
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* api) {
  Ort::InitApi(api->GetApi(ORT_API_VERSION));
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
      Ort::Custom::CreateLiteCustomOp("add", "CPUExecutionProvider", &add));
  static Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain created("examples");
    created.Add(op.get());
    return created;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
