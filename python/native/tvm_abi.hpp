// The part of tvm-ffi's C interface that kernels need. It is looked up at run time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/base/platform.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace tvm {

// NOLINTNEXTLINE(performance-enum-size): it is a field of tvm-ffi's.
enum class Type : int32_t {
  none = 0,
  integer = 1,
  boolean = 2,
  real = 3,
  text = 8,
  first_object = 64,
  tensor = 70
};

struct Any {
  Type type = Type::none;
  uint32_t short_length = 0;  // Of a string that fits in `bits`.
  int64_t bits = 0;
};

struct ErrorObject {
  std::array<std::byte, 24> header;
  opwright_text kind;
  opwright_text message;
};

using SetError = void (*)(void* context, const char* kind, const char* message);
using Allocate = int (*)(dl::Tensor* model, dl::ManagedTensorVersioned** made, void* context,
                         SetError set_error);

struct Runtime {
  explicit Runtime(const std::string& path) {
    const SharedLibrary library(path);
    library.require("TVMFFIFunctionCall", call);
    library.require("TVMFFIErrorMoveFromRaised", take_error);
    library.require("TVMFFIErrorSetRaised", raise);
    library.require("TVMFFIObjectDecRef", release);
    library.require("TVMFFITensorFromDLPack", new_tensor);
    library.require("TVMFFIStringFromByteArray", new_string);
    library.require("TVMFFIEnvSetDLPackManagedTensorAllocator", set_allocator);
    library.require("TVMFFIEnvSetStream", set_stream);
    library.require("TVMFFIEnvModRegisterContextSymbol", provide);
  }

  int (*call)(void* function, Any* arguments, int32_t count, Any* result) = nullptr;
  void (*take_error)(ErrorObject** error) = nullptr;
  void (*raise)(ErrorObject* error) = nullptr;
  int (*release)(void* object) = nullptr;
  int (*new_tensor)(dl::ManagedTensor* from, int32_t alignment, int32_t contiguous,
                    void** object) = nullptr;
  int (*new_string)(const opwright_text* from, Any* string) = nullptr;
  int (*set_allocator)(Allocate allocate, int for_all_threads, Allocate* before) = nullptr;
  int (*set_stream)(int32_t device_type, int32_t device, void* stream, void** before) = nullptr;
  int (*provide)(const char* name, void* symbol) = nullptr;
};

/// Set before any kernel is made, and never freed.
inline const Runtime* runtime = nullptr;

}  // namespace tvm
OPWRIGHT_END_DETAIL
