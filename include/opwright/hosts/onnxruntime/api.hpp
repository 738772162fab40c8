// The part of ONNX Runtime's C API that the host uses. It is declared here because the runtime's
// Python wheel has no headers. That API only ever grows, and a test compares this file with it.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <opwright/base/error.hpp>
#include <opwright/types/device.hpp>
#include <opwright/types/dtype.hpp>

struct OrtAllocator;
struct OrtApi;
struct OrtApiBase;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtMemoryInfo;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

// Each function with its position in OrtApi, its result and its parameters. An enum is an int.
// clang-format off
#define OPWRIGHT_DETAIL_ORT_FUNCTIONS(X) \
  X(0, CreateStatus, OrtStatus*, int, const char*) \
  X(2, GetErrorMessage, const char*, const OrtStatus*) \
  X(26, CreateCustomOpDomain, OrtStatus*, const char*, OrtCustomOpDomain**) \
  X(27, CustomOpDomain_Add, OrtStatus*, OrtCustomOpDomain*, const OrtCustomOp*) \
  X(28, AddCustomOpDomain, OrtStatus*, OrtSessionOptions*, OrtCustomOpDomain*) \
  X(51, GetTensorMutableData, OrtStatus*, OrtValue*, void**) \
  X(57, CreateTensorTypeAndShapeInfo, OrtStatus*, OrtTensorTypeAndShapeInfo**) \
  X(58, SetTensorElementType, OrtStatus*, OrtTensorTypeAndShapeInfo*, int) \
  X(59, SetDimensions, OrtStatus*, OrtTensorTypeAndShapeInfo*, const int64_t*, size_t) \
  X(60, GetTensorElementType, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int*) \
  X(61, GetDimensionsCount, OrtStatus*, const OrtTensorTypeAndShapeInfo*, size_t*) \
  X(62, GetDimensions, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int64_t*, size_t) \
  X(63, GetSymbolicDimensions, OrtStatus*, const OrtTensorTypeAndShapeInfo*, const char**, size_t) \
  X(65, GetTensorTypeAndShape, OrtStatus*, const OrtValue*, OrtTensorTypeAndShapeInfo**) \
  X(72, MemoryInfoGetId, OrtStatus*, const OrtMemoryInfo*, int*) \
  X(76, AllocatorFree, OrtStatus*, OrtAllocator*, void*) \
  X(77, AllocatorGetInfo, OrtStatus*, const OrtAllocator*, const OrtMemoryInfo**) \
  X(78, GetAllocatorWithDefaultOptions, OrtStatus*, OrtAllocator**) \
  X(85, KernelInfoGetAttribute_float, OrtStatus*, const OrtKernelInfo*, const char*, float*) \
  X(86, KernelInfoGetAttribute_int64, OrtStatus*, const OrtKernelInfo*, const char*, int64_t*) \
  X(87, KernelInfoGetAttribute_string, OrtStatus*, const OrtKernelInfo*, const char*, char*, \
    size_t*) \
  X(90, KernelContext_GetInput, OrtStatus*, const OrtKernelContext*, size_t, const OrtValue**) \
  X(91, KernelContext_GetOutput, OrtStatus*, OrtKernelContext*, size_t, const int64_t*, size_t, \
    OrtValue**) \
  X(93, ReleaseStatus, void, OrtStatus*) \
  X(96, ReleaseValue, void, OrtValue*) \
  X(99, ReleaseTensorTypeAndShapeInfo, void, OrtTensorTypeAndShapeInfo*) \
  X(130, AddSessionConfigEntry, OrtStatus*, OrtSessionOptions*, const char*, const char*) \
  X(132, ReleaseAllocator, void, OrtAllocator*) \
  X(162, KernelInfoGetAttributeArray_float, OrtStatus*, const OrtKernelInfo*, const char*, float*, \
    size_t*) \
  X(163, KernelInfoGetAttributeArray_int64, OrtStatus*, const OrtKernelInfo*, const char*, \
    int64_t*, size_t*) \
  X(193, KernelContext_GetGPUComputeStream, OrtStatus*, const OrtKernelContext*, void**) \
  X(230, KernelInfo_GetInputCount, OrtStatus*, const OrtKernelInfo*, size_t*) \
  X(232, KernelInfo_GetInputName, OrtStatus*, const OrtKernelInfo*, size_t, char*, size_t*) \
  X(236, KernelInfoGetAttribute_tensor, OrtStatus*, const OrtKernelInfo*, const char*, \
    OrtAllocator*, OrtValue**) \
  X(238, GetSessionConfigEntry, OrtStatus*, const OrtSessionOptions*, const char*, char*, size_t*) \
  X(267, ShapeInferContext_GetInputCount, OrtStatus*, const OrtShapeInferContext*, size_t*) \
  X(268, ShapeInferContext_GetInputTypeShape, OrtStatus*, const OrtShapeInferContext*, size_t, \
    OrtTensorTypeAndShapeInfo**) \
  X(269, ShapeInferContext_GetAttribute, OrtStatus*, const OrtShapeInferContext*, const char*, \
    const OrtOpAttr**) \
  X(270, ShapeInferContext_SetOutputTypeShape, OrtStatus*, const OrtShapeInferContext*, size_t, \
    const OrtTensorTypeAndShapeInfo*) \
  X(271, SetSymbolicDimensions, OrtStatus*, OrtTensorTypeAndShapeInfo*, const char**, size_t) \
  X(272, ReadOpAttr, OrtStatus*, const OrtOpAttr*, int, void*, size_t, size_t*) \
  X(274, KernelContext_ParallelFor, OrtStatus*, const OrtKernelContext*, void (*)(void*, size_t), \
    size_t, size_t, void*) \
  X(277, KernelContext_GetScratchBuffer, OrtStatus*, const OrtKernelContext*, \
    const OrtMemoryInfo*, size_t, void**) \
  X(278, KernelInfoGetAllocator, OrtStatus*, const OrtKernelInfo*, int, OrtAllocator**)

// Likewise, for those that ONNX Runtime 1.24 added.
#define OPWRIGHT_DETAIL_ORT_RECENT_FUNCTIONS(X) \
  X(414, GetTensorElementTypeAndShapeDataReference, OrtStatus*, const OrtValue*, int*, \
    const int64_t**, size_t*)
// clang-format on

OPWRIGHT_BEGIN_DETAIL
namespace ort {

inline constexpr uint32_t kApiVersion = 18;
inline constexpr uint32_t kRecentApiVersion = 24;

// Values of the runtime's enums.
inline constexpr int kFail = 1;
inline constexpr int kIntegerAttribute = 1;
inline constexpr int kStringAttribute = 5;
inline constexpr int kRequired = 0;
inline constexpr int kOptional = 1;
inline constexpr int kVariadic = 2;
inline constexpr int kDeviceMemory = 0;
inline constexpr int kCpuInputMemory = -2;
inline constexpr int kAnyType = 0;

inline constexpr DTypeMap<int> kElementTypes(kAnyType, {
                                                           {"bool", 9},
                                                           {"int8", 3},
                                                           {"int16", 5},
                                                           {"int32", 6},
                                                           {"int64", 7},
                                                           {"uint8", 2},
                                                           {"uint16", 4},
                                                           {"uint32", 12},
                                                           {"uint64", 13},
                                                           {"float16", 10},
                                                           {"bfloat16", 16},
                                                           {"float32", 1},
                                                           {"float64", 11},
                                                           {"float8_e4m3fn", 17},
                                                           {"float8_e5m2", 19},
                                                       });

/// The execution provider that runs a device's kernels. Null is the CPU's.
inline const char* provider_of(std::string_view device) {
  return device == kCuda.name ? "CUDAExecutionProvider" : nullptr;
}

/// Laid out like OrtApiBase.
struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

/// Laid out like OrtCustomOp.
struct CustomOpTable {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*);
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  int (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  int (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void (*KernelCompute)(void*, OrtKernelContext*);
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp*, OrtShapeInferContext*);
  int (*GetStartVersion)(const OrtCustomOp*);
  int (*GetEndVersion)(const OrtCustomOp*);
  size_t (*GetMayInplace)(int**, int**);
  void (*ReleaseMayInplace)(int*, int*);
  size_t (*GetAliasMap)(int**, int**);
  void (*ReleaseAliasMap)(int*, int*);
};

/// An object of the runtime, with the function that releases it.
template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The functions of one runtime, under their own names. The recent ones may be null.
struct Api {
  /// Throws if the runtime is too old.
  explicit Api(const OrtApiBase* api_base) {
    const auto& base = *reinterpret_cast<const ApiBase*>(api_base);
    // A runtime prints a complaint if it is asked for a version that it lacks.
    const std::string_view release = base.GetVersionString();
    uint32_t minor = kRecentApiVersion;
    if (release.starts_with("1.")) {
      std::from_chars(release.data() + 2, release.data() + release.size(), minor);
    }
    is_recent = minor >= kRecentApiVersion;
    const auto* table =
        reinterpret_cast<const char*>(base.GetApi(is_recent ? kRecentApiVersion : kApiVersion));
    if (table == nullptr) {
      fail({"opwright needs ONNX Runtime 1.", kApiVersion, " or later, not ", release});
    }
#define OPWRIGHT_DETAIL_READ(position, name, ...) \
  std::memcpy(static_cast<void*>(&(name)), table + (position) * sizeof(name), sizeof(name));
    OPWRIGHT_DETAIL_ORT_FUNCTIONS(OPWRIGHT_DETAIL_READ)
    if (!is_recent) return;
    OPWRIGHT_DETAIL_ORT_RECENT_FUNCTIONS(OPWRIGHT_DETAIL_READ)
#undef OPWRIGHT_DETAIL_READ
  }

  /// Throws what a status says.
  void check(OrtStatus* status) const {
    if (status != nullptr) fail({message(status)});
  }

  /// Releases a status, and tells whether it was a success.
  bool succeeds(OrtStatus* status) const {
    if (status != nullptr) ReleaseStatus(status);
    return status == nullptr;
  }

  /// Releases the status of a failure, and gives its text.
  std::string message(OrtStatus* status) const {
    const Owned<OrtStatus> owned(status, ReleaseStatus);
    return GetErrorMessage(status);
  }

  bool is_recent = false;
#define OPWRIGHT_DETAIL_DECLARE(position, name, Result, ...) \
  std::add_pointer_t<Result(__VA_ARGS__)> name = nullptr;
  OPWRIGHT_DETAIL_ORT_FUNCTIONS(OPWRIGHT_DETAIL_DECLARE)
  OPWRIGHT_DETAIL_ORT_RECENT_FUNCTIONS(OPWRIGHT_DETAIL_DECLARE)
#undef OPWRIGHT_DETAIL_DECLARE
};

}  // namespace ort
OPWRIGHT_END_DETAIL
