#include <tvm/ffi/c_api.h>

#include <cstdint>

/// out = x * by, for aligned and contiguous float32.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): tvm-ffi's name.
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
