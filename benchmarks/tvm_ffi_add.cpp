// The examples' `add` for float32, as a user of apache-tvm-ffi writes it, with the same checks.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/function.h>

#include <algorithm>
#include <cstdint>

namespace {

using tvm::ffi::TensorView;

void add(TensorView x, TensorView y, TensorView out) {
  for (const TensorView* tensor : {&x, &y, &out}) {
    TVM_FFI_ICHECK(tensor->device().device_type == kDLCPU);
    TVM_FFI_ICHECK(tensor->dtype() == (DLDataType{kDLFloat, 32, 1}));
    TVM_FFI_ICHECK(tensor->IsContiguous());
    TVM_FFI_ICHECK(std::ranges::equal(tensor->shape(), x.shape()));
  }
  const auto* left = static_cast<const float*>(x.data_ptr());
  const auto* right = static_cast<const float*>(y.data_ptr());
  auto* sum = static_cast<float*>(out.data_ptr());
  for (int64_t i = 0, count = x.numel(); i < count; ++i) sum[i] = left[i] + right[i];
}

}  // namespace

#pragma GCC diagnostic ignored "-Wunused-parameter"  // The macro has one.
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add, add)
