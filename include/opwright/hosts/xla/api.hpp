// XLA's C interface for custom calls. Its C++ wrapper would only add compile time.
#pragma once

#if !__has_include(<xla/ffi/api/c_api.h>)
#error "opwright: add the folder that jax.ffi.include_dir() names to the include path"
#endif
// Its structs have members that are named like their types, which g++ refuses under -Wpedantic.
__extension__ extern "C++" {
#include <xla/ffi/api/c_api.h>
}

#include <cstddef>

#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

inline constexpr DTypeMap<XLA_FFI_DataType> kDataTypes(XLA_FFI_DataType_INVALID,
                                                       {
                                                           {"bool", XLA_FFI_DataType_PRED},
                                                           {"int8", XLA_FFI_DataType_S8},
                                                           {"int16", XLA_FFI_DataType_S16},
                                                           {"int32", XLA_FFI_DataType_S32},
                                                           {"int64", XLA_FFI_DataType_S64},
                                                           {"uint8", XLA_FFI_DataType_U8},
                                                           {"uint16", XLA_FFI_DataType_U16},
                                                           {"uint32", XLA_FFI_DataType_U32},
                                                           {"uint64", XLA_FFI_DataType_U64},
                                                           {"float16", XLA_FFI_DataType_F16},
                                                           {"bfloat16", XLA_FFI_DataType_BF16},
                                                           {"float32", XLA_FFI_DataType_F32},
                                                           {"float64", XLA_FFI_DataType_F64},
                                                           {"float8_e4m3fn",
                                                            XLA_FFI_DataType_F8E4M3FN},
                                                           {"float8_e5m2", XLA_FFI_DataType_F8E5M2},
                                                           {"complex64", XLA_FFI_DataType_C64},
                                                           {"complex128", XLA_FFI_DataType_C128},
                                                       });

inline TensorRef describe(const void* operand_or_result) {
  const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(operand_or_result);
  return {.dtype = kDataTypes.from_host(buffer.dtype),
          .sizes = {buffer.dims, static_cast<size_t>(buffer.rank)},
          .data = static_cast<std::byte*>(buffer.data),
          .access = TensorRef::Access::immutable};
}

/// The arguments of an API function that acts on the current call.
template <class Args>
Args args_for(const XLA_FFI_CallFrame& call) {
  Args args{};
  args.struct_size = sizeof(Args);
  if constexpr (requires { args.ctx; }) args.ctx = call.ctx;
  return args;
}

/// Destroys an error, and tells whether there was none.
inline bool succeeds(const XLA_FFI_CallFrame& call, XLA_FFI_Error* error) {
  if (error == nullptr) return true;
  auto args = args_for<XLA_FFI_Error_Destroy_Args>(call);
  args.error = error;
  call.api->XLA_FFI_Error_Destroy(&args);
  return false;
}

inline XLA_FFI_Error* make_error(const XLA_FFI_CallFrame& call, const char* message) {
  auto args = args_for<XLA_FFI_Error_Create_Args>(call);
  args.message = message;
  args.errc = XLA_FFI_Error_Code_INVALID_ARGUMENT;
  return call.api->XLA_FFI_Error_Create(&args);
}

/// XLA calls a handler once to learn which API it was built with. Returns whether this is that
/// call.
inline bool answer_query(const XLA_FFI_CallFrame& call) {
  if (call.extension_start == nullptr || call.extension_start->type != XLA_FFI_Extension_Metadata) {
    return false;
  }
  XLA_FFI_Metadata& metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension*>(call.extension_start)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                          XLA_FFI_API_MINOR};
  metadata.traits = 0;
  metadata.state_type_id = {};
  return true;
}

}  // namespace xla
OPWRIGHT_END_DETAIL
