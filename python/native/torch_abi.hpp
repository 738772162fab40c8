// The C functions of PyTorch's stable ABI, as of 2.10. They are found at run time, so the package
// is built without PyTorch and serves every version.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/base/platform.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace stable {

struct Tensor;
struct List;
struct String;
struct Library;
struct Guard;

/// A number's bits, or a handle that its receiver owns. An optional is null, or points to a Boxed.
using Boxed = uint64_t;
using BoxedKernel = void (*)(Boxed* stack, uint64_t arguments, uint64_t results);

/// PyTorch boxes values as this version of it did.
inline constexpr uint64_t kVersion = uint64_t{2} << 56U | uint64_t{10} << 48U;

/// A function that returns a status.
template <class... Params>
class Function {
 public:
  Function(const SharedLibrary& library, const char* name)
      : name_(name),
        reason_(library.find<const char*()>("torch_exception_get_what_without_backtrace")) {
    library.require(name, function_);
  }

  void operator()(Params... arguments) const {
    if (function_(arguments...) == 0) return;
    fail({"PyTorch's ", name_, " failed", reason_ != nullptr ? concat({": ", reason_()}) : ""});
  }

  /// For a destructor.
  void unchecked(Params... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  const char* (*reason_)();  // Null before PyTorch 2.13, which only prints it.
  int32_t (*function_)(Params...) = nullptr;
};

/// One that writes what it has been asked for.
template <class Result, class Handle = Tensor*>
struct Getter : Function<Handle, Result*> {
  using Function<Handle, Result*>::Function;

  Result operator()(Handle handle) const {
    Result result{};
    Function<Handle, Result*>::operator()(handle, &result);
    return result;
  }
};

struct Abi {
  explicit Abi(const std::string& path) : library(path) {
    for (const DType& row : kDTypes) {
      if (row.code != OPWRIGHT_NO_DTYPE) dtypes[row.code] = constant(concat({"dtype_", row.name}));
    }
  }

  int32_t constant(const std::string& name) const {
    int32_t (*function)() = nullptr;
    library.require(("aoti_torch_" + name).c_str(), function);
    return function();
  }

  opwright_dtype dtype_from(int32_t code) const {
    for (size_t own = dtypes.size(); --own > 0;) {
      if (dtypes[own] == code) return static_cast<opwright_dtype>(own);
    }
    return OPWRIGHT_NO_DTYPE;
  }

  SharedLibrary library;
  std::array<int32_t, kDTypesByCode.size()> dtypes{};
  int32_t cpu = constant("device_type_cpu");
  int32_t cuda = constant("device_type_cuda");

  Getter<bool> is_defined{library, "aoti_torch_is_defined"};
  Getter<int32_t> dtype{library, "aoti_torch_get_dtype"};
  Getter<int64_t> rank{library, "aoti_torch_get_dim"};
  Getter<int64_t*> sizes{library, "aoti_torch_get_sizes"};
  Getter<int64_t*> strides{library, "aoti_torch_get_strides"};
  Getter<int32_t> device_type{library, "aoti_torch_get_device_type"};
  Getter<int32_t> device_index{library, "aoti_torch_get_device_index"};
  Getter<int64_t> storage_bytes{library, "aoti_torch_get_storage_size"};
  Getter<int64_t> storage_offset{library, "aoti_torch_get_storage_offset"};
  Getter<void*> data_to_read{library, "torch_get_const_data_ptr"};
  Getter<void*> data_to_write{library, "torch_get_mutable_data_ptr"};
  Getter<Tensor*> share{library, "aoti_torch_new_tensor_handle"};
  Function<Tensor*> delete_tensor{library, "aoti_torch_delete_tensor_object"};
  // The rank, sizes, strides, dtype, and the type and index of the device.
  Function<int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, Tensor**> empty{
      library, "aoti_torch_empty_strided"};
  Function<Tensor*> zero{library, "aoti_torch_zero_"};
  Function<Tensor*, Tensor*, int32_t> copy{library, "aoti_torch_copy_"};
  // An op's name, that of its overload, and its arguments, which become its results.
  Function<const char*, const char*, Boxed*> call{library, "aoti_torch_call_dispatcher"};

  Function<size_t, List**> new_list{library, "torch_new_list_reserve_size"};
  Function<List*, Boxed> append{library, "torch_list_push_back"};
  Getter<size_t, List*> list_size{library, "torch_list_size"};
  Function<List*, size_t, Boxed*> list_item{library, "torch_list_get_item"};
  Function<List*> delete_list{library, "torch_delete_list"};

  // Null before 2.13, where both sides take an optional's memory from C++'s `new`.
  int32_t (*new_boxed)(Boxed**) = library.find<int32_t(Boxed**)>("torch_new_stable_ivalue");
  int32_t (*delete_boxed)(Boxed*) = library.find<int32_t(Boxed*)>("torch_delete_stable_ivalue");

  Getter<size_t, String*> string_size{library, "torch_string_length"};
  Getter<const char*, String*> string_data{library, "torch_string_c_str"};
  Function<String*> delete_string{library, "torch_delete_string"};

  Function<uint32_t*> thread_count{library, "torch_get_num_threads"};
  Function<int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*> parallel_for{
      library, "torch_parallel_for"};

  // The namespace, the dispatch key, and a file and line.
  Function<const char*, const char*, const char*, uint32_t, Library**> new_library{
      library, "aoti_torch_library_init_impl"};
  Function<Library*, const char*, BoxedKernel, uint64_t> register_kernel{library,
                                                                         "torch_library_impl"};
  Function<Library*> delete_library{library, "aoti_torch_delete_library_object"};
};

/// Only a PyTorch for CUDA or ROCm has these.
struct GpuAbi {
  SharedLibrary library{kTorchForCuda};
  Getter<Guard*, int32_t> new_guard{library, "aoti_torch_create_cuda_guard"};
  Function<Guard*> delete_guard{library, "aoti_torch_delete_cuda_guard"};
  Getter<void*, int32_t> current_stream{library, "aoti_torch_get_current_cuda_stream"};
};

/// Set before any kernel is registered, and never freed.
inline const Abi* abi = nullptr;

inline const GpuAbi& gpu_abi() {
  static const GpuAbi gpu;
  return gpu;
}

}  // namespace stable
OPWRIGHT_END_DETAIL
