// The Metal launch path, compiled against PyTorch's real header. PyTorch has the code behind that
// header only on macOS, so this file supplies code that records each call.
#include <ATen/ops/empty.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <opwright/call/values.hpp>
#include <opwright/catalog/query.hpp>
#include <opwright/hosts/torch/compat/metal_launch.hpp>
#include <opwright/opwright.hpp>

namespace {

std::vector<std::string> calls;
uint64_t largest_group = 1024;

template <class... Parts>
void record(const Parts&... parts) {
  calls.push_back(c10::str(parts...));
}

}  // namespace

// NOLINTBEGIN(readability-*, performance-unnecessary-value-param): these are PyTorch's signatures.
namespace at::native::mps {

MetalShaderLibrary::~MetalShaderLibrary() = default;
DynamicMetalShaderLibrary::~DynamicMetalShaderLibrary() = default;
std::vector<std::string> MetalShaderLibrary::getFunctionNames() { return {}; }
MetalKernelFunction::MetalKernelFunction(void* state, void* function)
    : cps(state), func(function) {}
MetalKernelFunction::~MetalKernelFunction() {}

void* MetalShaderLibrary::getLibrary(const std::initializer_list<std::string>&) { return nullptr; }
void* MetalShaderLibrary::getLibrary() {
  const size_t alias = shaderSource.find("using T");
  record("compile ", shaderSource.substr(alias, shaderSource.find(';', alias) - alias));
  return this;
}
std::shared_ptr<MetalKernelFunction> MetalShaderLibrary::getKernelFunction(
    const std::string& name) {
  record("find ", name);
  return std::make_shared<MetalKernelFunction>(nullptr, nullptr);
}

uint64_t MetalKernelFunction::getMaxThreadsPerThreadgroup() const { return largest_group; }
void MetalKernelFunction::runCommandBlock(std::function<void()> block) {
  record("begin");
  block();
  record("end");
}
void MetalKernelFunction::startEncoding() { record("encode"); }
void MetalKernelFunction::setArg(unsigned index, const TensorBase& tensor) {
  record(index, ": tensor ", tensor.sizes());
}
void MetalKernelFunction::setArg(unsigned index, const void* bytes, uint64_t size) {
  if (size == sizeof(float)) return record(index, ": float ", *static_cast<const float*>(bytes));
  record(index, ": longs ", IntArrayRef(static_cast<const int64_t*>(bytes), size / 8));
}
void MetalKernelFunction::dispatch(ArrayRef<uint64_t> threads, OptionalArrayRef<uint64_t> group) {
  record("dispatch ", threads, " in ", *group);
}

}  // namespace at::native::mps
// NOLINTEND(readability-*, performance-unnecessary-value-param)

using opwright::In, opwright::Out;

OPWRIGHT_CPU_KERNEL(row_starts, (In<T, "m n"> x, Out<T, "m"> out, double scale)) {
  for (int64_t i = 0; i < out.numel(); ++i) out[i] = T(scale * x(i, 0));
}

OPWRIGHT_LIBRARY(metal, m) {
  m.def(row_starts)
      .dtypes<float, opwright::bfloat16>()
      .mps("#pragma opwright entry threads(n, m) group(8, 4)", "entry");
}

namespace {

namespace ow = opwright::detail;
using testing::ElementsAre;

/// Does what the host does for a call on MPS, and returns what PyTorch was asked.
std::vector<std::string> launch(opwright_dtype dtype, int64_t rows) {
  const ow::Op& op = *ow::LocalCatalog().refreshed()->find("metal::row_starts");
  const std::array tensors{at::empty({rows, 9}), at::empty({rows}), at::Tensor()};
  const opwright_value scale = ow::real_value(2.5);
  const ow::TensorRef x{.dtype = OPWRIGHT_FLOAT32, .sizes = tensors[0].sizes()};
  const std::array operands{ow::Operand(op.arguments[0], x), ow::Operand(op.arguments[1], scale)};
  const ow::Plan plan(op, operands, ow::kAnyDevice);
  ow::Frame frame(op, plan);
  for (const ow::Param* param : {&op.arguments[0], &op.results[0]}) {
    frame.set_contiguous({*param}, nullptr, tensors[param->position].sizes());
  }
  frame.set(op.arguments[1], scale);

  calls.clear();
  ow::metal_pipeline(op, dtype).launch(frame, tensors.data());
  return calls;
}

TEST(MetalLaunch, CompilesOncePerDtypeAndBindsInSignatureOrder) {
  EXPECT_THAT(launch(OPWRIGHT_FLOAT32, 0), ElementsAre("compile using T = float", "find entry"));
  EXPECT_THAT(launch(OPWRIGHT_FLOAT32, 5),
              ElementsAre("begin", "encode", "0: tensor [5, 9]", "1: tensor [5]", "2: float 2.5",
                          "3: longs [1, 5, 9]", "dispatch [16, 8, 1] in [8, 4, 1]", "end"));
  EXPECT_THAT(launch(OPWRIGHT_BFLOAT16, 0), ElementsAre("compile using T = bfloat", "find entry"));

  largest_group = 16;
  EXPECT_THAT([] { launch(OPWRIGHT_FLOAT32, 5); },
              testing::ThrowsMessage<opwright::Error>(
                  testing::HasSubstr("32 threads in a group, and this GPU allows 16")));
}

}  // namespace
