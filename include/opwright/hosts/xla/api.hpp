// XLA's C interface for custom calls, as far as it is used. It is restated here, so that one build
// of the host needs no JAX and serves every version. A test compares it with XLA's own header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <opwright/call/operand.hpp>

// NOLINTBEGIN(readability-identifier-naming): these are XLA's names.
struct XLA_FFI_CallFrame;
struct XLA_FFI_Error;
// NOLINTEND(readability-identifier-naming)

OPWRIGHT_BEGIN_DETAIL
namespace xla {

// That of JAX 0.10. XLA takes a handler for an older version than its own.
inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 3;

inline constexpr int kInvalidArgument = 3;
inline constexpr int kMetadataExtension = 1;

// NOLINTNEXTLINE(performance-enum-size): XLA's is an int.
enum class AttributeType : int { array = 1, dictionary, scalar, string };

struct Extension {
  size_t size;
  int type;
  Extension* next;
};

/// How most structs start.
struct Header {
  size_t size;
  Extension* extension;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
  int64_t state_type;
};

struct MetadataExtension {
  Extension extension;
  Metadata* metadata;
};

struct TensorBuffer {
  Header header;
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};

struct Bytes {
  const char* data;
  size_t size;
};

struct Scalar {
  int dtype;
  void* value;
};

struct Array {
  int dtype;
  size_t size;
  void* data;
};

struct Tensors {
  Header header;
  int64_t size;
  const int* types;
  void* const* items;
};

struct AttributeList {
  Header header;
  int64_t size;
  const AttributeType* types;
  const Bytes* const* names;
  void* const* items;
};

// The arguments of XLA's functions.

struct CreateError {
  Header header;
  const char* message;
  int code;
};

struct DestroyError {
  Header header;
  XLA_FFI_Error* error;
};

struct GetStream {
  Header header;
  void* context;
  void* stream;
};

struct GetDevice {
  Header header;
  void* context;
  int32_t device;
};

struct Allocate {
  Header header;
  void* context;
  size_t size;
  size_t alignment;
  void* data;
};

struct Free {
  Header header;
  void* context;
  size_t size;
  void* data;
};

struct Schedule {
  Header header;
  void* context;
  void (*task)(void* data);
  void* data;
};

struct CountThreads {
  Header header;
  void* context;
  int64_t* count;
};

struct Api {
  template <size_t Count>
  using Unused = std::array<const void*, Count>;

  Header header;
  Version version;
  Unused<1> internal;
  XLA_FFI_Error* (*create_error)(CreateError*);
  Unused<1> error_details;
  void (*destroy_error)(DestroyError*);
  Unused<1> register_handler;
  XLA_FFI_Error* (*get_stream)(GetStream*);
  Unused<4> types_and_state;
  XLA_FFI_Error* (*allocate)(Allocate*);
  XLA_FFI_Error* (*free)(Free*);
  XLA_FFI_Error* (*schedule)(Schedule*);
  XLA_FFI_Error* (*count_threads)(CountThreads*);
  Unused<4> futures_and_runs;
  XLA_FFI_Error* (*get_device)(GetDevice*);
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Tensors operands;
  Tensors results;
  AttributeList attributes;
};

inline constexpr DTypeMap<int> kDataTypes(0, {
                                                 {"bool", 1},
                                                 {"int8", 2},
                                                 {"int16", 3},
                                                 {"int32", 4},
                                                 {"int64", 5},
                                                 {"uint8", 6},
                                                 {"uint16", 7},
                                                 {"uint32", 8},
                                                 {"uint64", 9},
                                                 {"float16", 10},
                                                 {"bfloat16", 16},
                                                 {"float32", 11},
                                                 {"float64", 12},
                                                 {"float8_e4m3fn", 20},
                                                 {"float8_e5m2", 19},
                                                 {"complex64", 15},
                                                 {"complex128", 18},
                                             });

inline TensorRef describe(const void* operand_or_result) {
  const auto& buffer = *static_cast<const TensorBuffer*>(operand_or_result);
  return {.dtype = kDataTypes.from_host(buffer.dtype),
          .sizes = {buffer.sizes, static_cast<size_t>(buffer.rank)},
          .data = static_cast<std::byte*>(buffer.data),
          .access = TensorRef::Access::immutable};
}

/// The arguments of an API function that acts on the current call.
template <class Args>
Args args_for(const CallFrame& call) {
  Args args{};
  args.header.size = sizeof(Args);
  if constexpr (requires { args.context; }) args.context = call.context;
  return args;
}

/// Destroys an error, and tells whether there was none.
inline bool succeeds(const CallFrame& call, XLA_FFI_Error* error) {
  if (error == nullptr) return true;
  auto args = args_for<DestroyError>(call);
  args.error = error;
  call.api->destroy_error(&args);
  return false;
}

inline XLA_FFI_Error* make_error(const CallFrame& call, const char* message) {
  auto args = args_for<CreateError>(call);
  args.message = message;
  args.code = kInvalidArgument;
  return call.api->create_error(&args);
}

/// XLA calls a handler once to learn which API it was built with. Returns whether this is that
/// call.
inline bool answer_query(const CallFrame& call) {
  Extension* extension = call.header.extension;
  if (extension == nullptr || extension->type != kMetadataExtension) return false;
  Metadata& metadata = *reinterpret_cast<MetadataExtension*>(extension)->metadata;
  metadata.version = {{sizeof(Version), nullptr}, kMajorVersion, kMinorVersion};
  metadata.traits = 0;
  metadata.state_type = 0;
  return true;
}

}  // namespace xla
OPWRIGHT_END_DETAIL
