// A kernel that is a function with the calling convention of tvm-ffi. No Python runs in a call.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/device_memory.hpp>
#include <opwright/call/scratch.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>

#include "foreign_kernel.hpp"
#include "tvm_abi.hpp"
#include "tvm_loans.hpp"

OPWRIGHT_BEGIN_DETAIL
namespace tvm {

using Object = std::unique_ptr<void, int (*)(void*)>;

/// The function may keep the object, which therefore has sizes and strides of its own.
inline Object new_tensor(const TensorRef& type, void* data, dl::Device device) {
  struct Description : dl::ManagedTensor {
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
  };
  auto* own = new Description{
      {}, {type.sizes.begin(), type.sizes.end()}, {type.strides, type.strides + type.rank()}};
  own->dl_tensor = {data,
                    device,
                    static_cast<int32_t>(type.rank()),
                    dl::kDataTypes.to_host(type.dtype),
                    own->sizes.data(),
                    own->strides.data(),
                    0};
  own->deleter = [](dl::ManagedTensor* self) { delete static_cast<Description*>(self); };
  void* object = nullptr;
  runtime->new_tensor(own, 0, 0, &object);  // With nothing required, it cannot fail.
  return {object, runtime->release};
}

/// The arguments of one call. TVM's code takes tensors to be aligned to 64 bytes, and does not
/// check, so others are copied.
class Arguments {
 public:
  Arguments(const Instance& instance, const opwright_value* values, const opwright_host& host)
      : host_(host),
        device_{instance.device.has_stream ? dl::kCuda : dl::kCpu,
                static_cast<int32_t>(host.device_index)},
        memory_(/*uses_hip=*/false, instance.device, {host.stream, host.device_index}),
        all_(instance.parameters.size(),
             [&](size_t i) { return convert(instance.parameters[i], values[i]); }) {}

  Buffer<Any>& all() { return all_; }
  dl::Device device() const { return device_; }

  void write_back() const {
    for (const auto& [own, copy] : written_) memory_.copy(own.data, copy, own.bytes());
  }

 private:
  Any convert(const Instance::Parameter& parameter, const opwright_value& value) {
    if (value.present == 0) return {};
    switch (parameter.type.kind) {
      case OPWRIGHT_KIND_TENSOR:
        return {Type::tensor, 0, std::bit_cast<int64_t>(tensor(parameter, value))};
      case OPWRIGHT_KIND_STRING:
        return string({value.characters, static_cast<size_t>(value.count)});
      case OPWRIGHT_KIND_REAL: return {Type::real, 0, std::bit_cast<int64_t>(value.real)};
      case OPWRIGHT_KIND_BOOLEAN: return {Type::boolean, 0, value.integer};
      default: return {Type::integer, 0, value.integer};
    }
  }

  /// A C string is the form that most functions take, but it ends at a zero byte.
  Any string(std::string_view text) {
    if (text.find('\0') == std::string_view::npos) {
      return {Type::text, 0, std::bit_cast<int64_t>(texts_.emplace_front(text).c_str())};
    }
    const opwright_text characters = abi_text(text);
    Any made;
    if (runtime->new_string(&characters, &made) != 0) no_memory(text.size(), "a string");
    if (made.type >= Type::first_object) {
      objects_.emplace_front(std::bit_cast<void*>(made.bits), runtime->release);
    }
    return made;
  }

  void* tensor(const Instance::Parameter& parameter, const opwright_value& value) {
    const TensorRef own = parameter.describe(value);
    void* data = value.count == 0 ? nullptr : own.data;  // As DLPack asks.
    if (reinterpret_cast<uintptr_t>(data) % kAlignment != 0) {
      data = host_.allocate(host_.self, own.bytes());
      if (data == nullptr) no_memory(own.bytes(), "an aligned copy");
      memory_.copy(data, own.data, own.bytes());
      if (parameter.is_written()) written_.emplace_front(own, data);
    }
    return objects_.emplace_front(new_tensor(own, data, device_)).get();
  }

  const opwright_host& host_;
  dl::Device device_;
  DeviceMemory memory_;
  std::forward_list<Object> objects_;
  std::forward_list<std::string> texts_;
  std::forward_list<std::pair<TensorRef, void*>> written_;
  Buffer<Any> all_;
};

/// Whoever makes it keeps the function alive.
class TvmKernel {
 public:
  TvmKernel(Instance instance, void* function)
      : instance_(std::move(instance)), function_(function) {}

  void run(const opwright_value* values, const opwright_host& host) const {
    Arguments arguments(instance_, values, host);
    const Loans loans(host, arguments.device());
    Any result;
    const int status = runtime->call(function_, arguments.all().data(),
                                     static_cast<int32_t>(arguments.all().size()), &result);
    if (status != 0) throw Error(take_message());
    if (result.type >= Type::first_object) {
      runtime->release(std::bit_cast<void*>(result.bits));
      fail({"its function returns an object, but must write to its Out parameters"});
    }
    arguments.write_back();
  }

 private:
  static std::string take_message() {
    ErrorObject* error = nullptr;
    runtime->take_error(&error);
    if (error == nullptr) return "its function has failed";
    std::string message = concat({error->kind, ": ", error->message});
    runtime->release(error);
    return message;
  }

  Instance instance_;
  void* function_;
};

}  // namespace tvm
OPWRIGHT_END_DETAIL
