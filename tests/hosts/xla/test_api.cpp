// The host's statement of XLA's C interface agrees with the header of the installed JAX.
#include <gtest/gtest.h>

#include <cstddef>

// Its structs have members that are named like their types, which g++ refuses under -Wpedantic.
__extension__ extern "C++" {
#include <xla/ffi/api/c_api.h>
}

#include <opwright/hosts/xla/api.hpp>

namespace {

namespace xla = opwright::detail::xla;

#define EXPECT_AT(Ours, field, Theirs, their_field) \
  EXPECT_EQ(offsetof(xla::Ours, field), offsetof(XLA_FFI_##Theirs, their_field))
#define EXPECT_FUNCTION(field, name) EXPECT_AT(Api, field, Api, XLA_FFI_##name)

TEST(XlaApi, HasEachFunctionInItsPlace) {
  EXPECT_FUNCTION(create_error, Error_Create);
  EXPECT_FUNCTION(destroy_error, Error_Destroy);
  EXPECT_FUNCTION(get_stream, Stream_Get);
  EXPECT_FUNCTION(allocate, DeviceMemory_Allocate);
  EXPECT_FUNCTION(free, DeviceMemory_Free);
  EXPECT_FUNCTION(schedule, ThreadPool_Schedule);
  EXPECT_FUNCTION(count_threads, ThreadPool_NumThreads);
  EXPECT_FUNCTION(get_device, DeviceOrdinal_Get);
}

TEST(XlaApi, HasTheLastFieldOfEachStructInItsPlace) {
  EXPECT_AT(CallFrame, attributes, CallFrame, attrs);
  EXPECT_AT(Tensors, items, Args, args);
  EXPECT_AT(Tensors, items, Rets, rets);
  EXPECT_AT(AttributeList, items, Attrs, attrs);
  EXPECT_AT(TensorBuffer, sizes, Buffer, dims);
  EXPECT_AT(Scalar, value, Scalar, value);
  EXPECT_AT(Array, data, Array, data);
  EXPECT_AT(Metadata, state_type, Metadata, state_type_id);
  EXPECT_AT(MetadataExtension, metadata, Metadata_Extension, metadata);
  EXPECT_AT(CreateError, code, Error_Create_Args, errc);
  EXPECT_AT(DestroyError, error, Error_Destroy_Args, error);
  EXPECT_AT(GetStream, stream, Stream_Get_Args, stream);
  EXPECT_AT(GetDevice, device, DeviceOrdinal_Get_Args, device_ordinal);
  EXPECT_AT(Allocate, data, DeviceMemory_Allocate_Args, data);
  EXPECT_AT(Free, data, DeviceMemory_Free_Args, data);
  EXPECT_AT(Schedule, data, ThreadPool_Schedule_Args, data);
  EXPECT_AT(CountThreads, count, ThreadPool_NumThreads_Args, num_threads);
}

TEST(XlaApi, HasTheSameConstants) {
  EXPECT_EQ(xla::kMajorVersion, XLA_FFI_API_MAJOR);
  EXPECT_LE(xla::kMinorVersion, XLA_FFI_API_MINOR);
  EXPECT_EQ(xla::kInvalidArgument, XLA_FFI_Error_Code_INVALID_ARGUMENT);
  EXPECT_EQ(xla::kMetadataExtension, XLA_FFI_Extension_Metadata);
  EXPECT_EQ(static_cast<int>(xla::AttributeType::string), XLA_FFI_AttrType_STRING);
  EXPECT_EQ(xla::kDataTypes.to_host(OPWRIGHT_BFLOAT16), XLA_FFI_DataType_BF16);
  EXPECT_EQ(xla::kDataTypes.to_host(OPWRIGHT_FLOAT8_E4M3FN), XLA_FFI_DataType_F8E4M3FN);
  EXPECT_EQ(xla::kDataTypes.to_host(OPWRIGHT_FLOAT8_E5M2), XLA_FFI_DataType_F8E5M2);
  EXPECT_EQ(xla::kDataTypes.to_host(OPWRIGHT_COMPLEX128), XLA_FFI_DataType_C128);
}

}  // namespace
