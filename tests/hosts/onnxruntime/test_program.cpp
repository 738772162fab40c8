// The host inside a C++ program, and its CUDA path on a simulated driver.
#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include <opwright/onnxruntime.hpp>

#include "hosts/kernels/simulated_driver.hpp"

namespace {

using testing::ElementsAre, testing::HasSubstr, testing::ThrowsMessage;

/// A field of a protobuf message that holds fewer than 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(8 * number + 2), static_cast<char>(bytes.size())} + bytes;
}

std::string field(int number, char integer) { return {static_cast<char>(8 * number), integer}; }

/// The model `y = domain.op<attribute = 2>(x)`, on floats of any shape.
std::string model(const std::string& domain, const std::string& op, const std::string& attribute) {
  const std::string floats = field(2, field(1, field(1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)));
  const std::string integer_two = field(1, attribute) + field(3, 2) + "\xA0\x01\x02";
  const std::string node =
      field(1, "x") + field(2, "y") + field(4, op) + field(5, integer_two) + field(7, domain);
  const std::string graph = field(1, node) + field(2, "graph") + field(11, field(1, "x") + floats) +
                            field(12, field(1, "y") + floats);
  return field(1, 10) + field(7, graph) + field(8, field(1, domain) + field(2, 1));
}

class OnnxRuntime : public testing::Test {
 protected:
  std::vector<float> run(const std::string& bytes, std::vector<float> x) {
    Ort::Session session(environment, bytes.data(), bytes.size(), options);
    const auto length = static_cast<int64_t>(x.size());
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    const auto input = Ort::Value::CreateTensor(cpu, x.data(), x.size(), &length, 1);
    const char* input_name = "x";
    const char* output_name = "y";
    const auto outputs = session.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
    const auto* y = outputs[0].GetTensorData<float>();
    return {y, y + outputs[0].GetTensorTypeAndShapeInfo().GetElementCount()};
  }

  Ort::Env environment;
  Ort::SessionOptions options;
};

TEST_F(OnnxRuntime, RegistersTheOpsOfTheProgram) {
  opwright::register_onnx_ops(options, OrtGetApiBase());
  EXPECT_THAT(run(model("probe", "affine", "scale"), {1, -2}), ElementsAre(2, -4));
}

TEST_F(OnnxRuntime, AddsALibraryThatHasNoHost) {
  opwright::register_onnx_ops(options, OrtGetApiBase(), {.libraries = {NEIGHBOUR_LIBRARY}});
  EXPECT_THAT(run(model("probe", "negate", "unused"), {1, -2}), ElementsAre(-1, 2));
  EXPECT_THAT(run(model("probe", "positive", "unused"), {1, -2}), ElementsAre(1));
}

TEST_F(OnnxRuntime, TakesADomain) {
  opwright::register_onnx_ops(options, OrtGetApiBase(), {.domain = "com.example"});
  EXPECT_THAT(run(model("com.example", "affine", "scale"), {3}), ElementsAre(6));
  EXPECT_THROW(run(model("probe", "affine", "scale"), {3}), Ort::Exception);
}

TEST_F(OnnxRuntime, NamesAFileThatIsNoLibrary) {
  EXPECT_THAT([&] { opwright::register_onnx_ops(options, OrtGetApiBase(), {.libraries = {"no"}}); },
              ThrowsMessage<opwright::Error>(HasSubstr("cannot load no:")));
}

TEST_F(OnnxRuntime, AsksAnOlderRuntimeForNoRecentFunction) {
  const auto get_api = [](uint32_t version) noexcept -> const OrtApi* {
    static OrtApi api{};
    std::memcpy(&api, &Ort::GetApi(), offsetof(OrtApi, KernelInfoGetAllocator) + sizeof(void*));
    return version <= 18 ? &api : nullptr;
  };
  static const OrtApiBase older{get_api, []() noexcept { return "1.18.0"; }};
  opwright::register_onnx_ops(options, &older);
  EXPECT_THAT(run(model("probe", "affine", "scale"), {1, -2}), ElementsAre(2, -4));
}

TEST_F(OnnxRuntime, RefusesAnOldRuntime) {
  static const OrtApiBase old{[](uint32_t) noexcept -> const OrtApi* { return nullptr; },
                              []() noexcept { return "1.17.3"; }};
  EXPECT_THAT([&] { opwright::register_onnx_ops(options, &old); },
              ThrowsMessage<opwright::Error>(HasSubstr("1.18 or later, not 1.17.3")));
}

/// The real runtime, changed so that its CPU provider runs the CUDA kernels on a simulated stream.
struct SimulatedProvider {
  static inline CUstream_st stream;
  static inline std::map<std::string, std::string> providers;  // By op.
  static inline OrtStatus* (*compute)(void*, OrtKernelContext*);
  static inline int blocks_in_use = 0;

  static OrtStatus* add_op(OrtCustomOpDomain* domain, const OrtCustomOp* op) noexcept {
    const char* provider = op->GetExecutionProviderType(op);
    providers[op->GetName(op)] = provider != nullptr ? provider : "default";
    if (provider == nullptr) return nullptr;
    auto& changed = *const_cast<OrtCustomOp*>(op);
    changed.GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    compute = op->KernelComputeV2;
    changed.KernelComputeV2 = [](void* node, OrtKernelContext* context) {
      OrtStatus* status = compute(node, context);
      cuStreamSynchronize(&stream);
      return status;
    };
    return Ort::GetApi().CustomOpDomain_Add(domain, op);
  }

  static const OrtApi* get_api(uint32_t /*version*/) noexcept {
    static OrtApi api = Ort::GetApi();
    api.CustomOpDomain_Add = &add_op;
    api.KernelContext_GetGPUComputeStream = [](const OrtKernelContext*, void** out) noexcept {
      *out = &stream;
      return OrtStatusPtr{};
    };
    api.KernelContext_GetScratchBuffer = [](const OrtKernelContext*, const OrtMemoryInfo*,
                                            size_t bytes, void** out) noexcept {
      static std::deque<std::vector<char>> arena;
      *out = arena.emplace_back(bytes, 'x').data();
      ++blocks_in_use;
      return OrtStatusPtr{};
    };
    api.AllocatorFree = [](OrtAllocator*, void*) noexcept {
      --blocks_in_use;
      return OrtStatusPtr{};
    };
    return &api;
  }
};

TEST_F(OnnxRuntime, CudaKernelsUseTheProvidersStreamAndMemory) {
  static const OrtApiBase base{&SimulatedProvider::get_api, OrtGetApiBase()->GetVersionString};
  opwright::register_onnx_ops(options, &base);
  EXPECT_EQ(SimulatedProvider::providers["on_stream"], "CUDAExecutionProvider");
  EXPECT_EQ(SimulatedProvider::providers["affine"], "default");
  EXPECT_THAT(run(model("probe", "on_stream", "factor"), {1, -2, 3}), ElementsAre(2, 6));
  EXPECT_EQ(SimulatedProvider::blocks_in_use, 0);
}

}  // namespace
