#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <algorithm>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): tvm-ffi's names.

/// out = x * by, for aligned and contiguous float32.
extern "C" int __tvm_ffi_scale(void* /*self*/, const TVMFFIAny* arguments, int32_t /*count*/,
                               TVMFFIAny* /*result*/) {
  const auto& x = *TVMFFITensorGetDLTensorPtr(arguments[0].v_obj);
  const auto& out = *TVMFFITensorGetDLTensorPtr(arguments[1].v_obj);
  const bool has_types =
      arguments[0].type_index == kTVMFFITensor && arguments[2].type_index == kTVMFFIFloat;
  const bool is_aligned =
      (reinterpret_cast<uintptr_t>(x.data) | reinterpret_cast<uintptr_t>(out.data)) % 64 == 0;
  if (!has_types || !is_aligned || x.strides[0] != 1 || arguments[2].v_float64 == 0) {
    TVMFFIErrorSetRaisedFromCStr("ValueError", "scale refuses these arguments");
    return -1;
  }
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    static_cast<float*>(out.data)[i] =
        static_cast<const float*>(x.data)[i] * static_cast<float>(arguments[2].v_float64);
  }
  return 0;
}

/// Reverses x by way of a workspace, which has `length` elements if that is given.
extern "C" int __tvm_ffi_reverse(void* /*self*/, const TVMFFIAny* arguments, int32_t /*count*/,
                                 TVMFFIAny* /*result*/) {
  const auto& x = *TVMFFITensorGetDLTensorPtr(arguments[0].v_obj);
  const auto& out = *TVMFFITensorGetDLTensorPtr(arguments[1].v_obj);
  int64_t length = arguments[2].type_index == kTVMFFIInt ? arguments[2].v_int64 : x.shape[0];
  DLTensor model = x;
  model.shape = &length;
  TVMFFIObjectHandle workspace = nullptr;
  if (TVMFFIEnvTensorAlloc(&model, &workspace) != 0) return -1;
  auto* items = static_cast<float*>(TVMFFITensorGetDLTensorPtr(workspace)->data);
  std::copy_n(static_cast<const float*>(x.data), length, items);
  std::reverse_copy(items, items + length, static_cast<float*>(out.data));
  return TVMFFIObjectDecRef(workspace);
}

// As in a module of TVM's, the loader sets these two.
struct Group {
  void* barrier;
  int32_t tasks;
};
extern "C" {
int (*__TVMBackendParallelLaunch)(int (*task)(int, Group*, void*), void* data, int tasks) = nullptr;
int (*__TVMBackendParallelBarrier)(int task, Group* group) = nullptr;
}

/// Rotates x by two, with a task for each element. A task whose element is negative fails.
extern "C" int __tvm_ffi_rotate(void* /*self*/, TVMFFIAny* arguments, int32_t /*count*/,
                                TVMFFIAny* /*result*/) {
  const auto task = [](int k, Group* group, void* data) {
    const auto floats = [&](int place) {
      return static_cast<float*>(
          TVMFFITensorGetDLTensorPtr(static_cast<TVMFFIAny*>(data)[place].v_obj)->data);
    };
    float* out = floats(1);
    const int next = (k + 1) % group->tasks;
    out[k] = floats(0)[next];
    if (out[k] < 0) {
      TVMFFIErrorSetRaisedFromCStr("ValueError", "an element is negative");
      return -1;
    }
    __TVMBackendParallelBarrier(k, group);
    const float neighbour = out[next];
    __TVMBackendParallelBarrier(k, group);
    out[k] = neighbour;
    return 0;
  };
  const int64_t length = TVMFFITensorGetDLTensorPtr(arguments[0].v_obj)->shape[0];
  return __TVMBackendParallelLaunch(task, arguments, static_cast<int>(length));
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
