// Compares the host's own declarations of the C API with the real header.
#include <gtest/gtest.h>
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <type_traits>

#include <opwright/hosts/onnxruntime/api.hpp>

namespace {

namespace ort = opwright::detail::ort;

/// `T` with each enum of the real header as an int.
template <class T>
struct Plain {
  using Type = T;
};

template <class T>
  requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct Plain<T> {
  using Type = int;
};

template <class T>
struct Plain<T*> {
  using Type = typename Plain<T>::Type*;
};

template <class Result, class... Params, bool Noexcept>
struct Plain<Result(Params...) noexcept(Noexcept)> {
  using Type = typename Plain<Result>::Type(typename Plain<Params>::Type...);
};

template <class Ours, class Real>
constexpr bool kSame = std::is_same_v<Ours, typename Plain<Real>::Type>;

// The runtime's attributes on a function type mean nothing to a template.
#pragma GCC diagnostic ignored "-Wignored-attributes"

TEST(OnnxRuntimeApi, FunctionsHaveTheirPositionsAndTypes) {
#define CHECK_FUNCTION(position, name, ...)                               \
  EXPECT_EQ(offsetof(OrtApi, name), (position) * sizeof(void*)) << #name; \
  EXPECT_TRUE((kSame<decltype(ort::Api::name), decltype(OrtApi::name)>)) << #name;
  OPWRIGHT_DETAIL_ORT_FUNCTIONS(CHECK_FUNCTION)
#if ORT_API_VERSION >= 24
  OPWRIGHT_DETAIL_ORT_RECENT_FUNCTIONS(CHECK_FUNCTION)
#endif
}

#define CHECK_FIELD(Ours, Real, name)                             \
  EXPECT_EQ(offsetof(Ours, name), offsetof(Real, name)) << #name; \
  EXPECT_TRUE((kSame<decltype(Ours::name), decltype(Real::name)>)) << #name

TEST(OnnxRuntimeApi, StructsHaveTheirLayout) {
  CHECK_FIELD(ort::ApiBase, OrtApiBase, GetApi);
  CHECK_FIELD(ort::ApiBase, OrtApiBase, GetVersionString);
#define CHECK_CALLBACK(name) CHECK_FIELD(ort::CustomOpTable, OrtCustomOp, name)
  CHECK_CALLBACK(version);
  CHECK_CALLBACK(GetName);
  CHECK_CALLBACK(GetExecutionProviderType);
  CHECK_CALLBACK(GetInputType);
  CHECK_CALLBACK(GetInputTypeCount);
  CHECK_CALLBACK(GetOutputType);
  CHECK_CALLBACK(GetOutputTypeCount);
  CHECK_CALLBACK(KernelDestroy);
  CHECK_CALLBACK(GetInputCharacteristic);
  CHECK_CALLBACK(GetOutputCharacteristic);
  CHECK_CALLBACK(GetInputMemoryType);
  CHECK_CALLBACK(GetVariadicInputMinArity);
  CHECK_CALLBACK(GetVariadicInputHomogeneity);
  CHECK_CALLBACK(GetVariadicOutputMinArity);
  CHECK_CALLBACK(GetVariadicOutputHomogeneity);
  CHECK_CALLBACK(CreateKernelV2);
  CHECK_CALLBACK(KernelComputeV2);
  CHECK_CALLBACK(InferOutputShapeFn);
  CHECK_CALLBACK(GetStartVersion);
  CHECK_CALLBACK(GetEndVersion);
  CHECK_CALLBACK(ReleaseAliasMap);
}

TEST(OnnxRuntimeApi, ConstantsHaveTheirValues) {
  EXPECT_EQ(ort::kFail, ORT_FAIL);
  EXPECT_EQ(ort::kIntegerAttribute, ORT_OP_ATTR_INT);
  EXPECT_EQ(ort::kRequired, INPUT_OUTPUT_REQUIRED);
  EXPECT_EQ(ort::kOptional, INPUT_OUTPUT_OPTIONAL);
  EXPECT_EQ(ort::kVariadic, INPUT_OUTPUT_VARIADIC);
  EXPECT_EQ(ort::kDeviceMemory, OrtMemTypeDefault);
  EXPECT_EQ(ort::kCpuInputMemory, OrtMemTypeCPUInput);
  EXPECT_EQ(ort::kAnyType, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
}

}  // namespace
