// A kernel that is a function with the calling convention of tvm-ffi. No Python runs in a call.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <opwright/base/platform.hpp>
#include <opwright/call/device_memory.hpp>
#include <opwright/call/scratch.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>

#include "foreign_kernel.hpp"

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
  uint32_t padding = 0;
  int64_t bits = 0;
};

struct ErrorObject {
  std::array<std::byte, 24> header;
  opwright_text kind;
  opwright_text message;
};

struct Group {
  void* barrier;
  int32_t tasks;
};

using Task = int (*)(int task, Group* group, void* data);

struct Runtime {
  explicit Runtime(const std::string& path) {
    const SharedLibrary library(path);
    library.require("TVMFFIFunctionCall", call);
    library.require("TVMFFIErrorMoveFromRaised", take_error);
    library.require("TVMFFIErrorSetRaised", raise);
    library.require("TVMFFIObjectDecRef", release);
    library.require("TVMFFITensorFromDLPack", new_tensor);
    library.require("TVMFFIEnvSetStream", set_stream);
    library.require("TVMFFIEnvModRegisterContextSymbol", provide);
  }

  int (*call)(void* function, Any* arguments, int32_t count, Any* result) = nullptr;
  void (*take_error)(ErrorObject** error) = nullptr;
  void (*raise)(ErrorObject* error) = nullptr;
  int (*release)(void* object) = nullptr;
  int (*new_tensor)(dl::ManagedTensor* from, int32_t alignment, int32_t contiguous,
                    void** object) = nullptr;
  int (*set_stream)(int32_t device_type, int32_t device, void* stream, void** before) = nullptr;
  int (*provide)(const char* name, void* symbol) = nullptr;
};

/// Set before any kernel is made, and never freed.
inline const Runtime* runtime = nullptr;

/// Runs the parallel loops of TVM's modules on the threads of the host that has called.
class Threads {
 public:
  explicit Threads(const opwright_host& host) : outer_(std::exchange(current, &host)) {}
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { current = outer_; }

  /// For the modules that TVM loads or compiles from now on.
  static void lend(const std::string& tvm_runtime) {
    SharedLibrary(tvm_runtime).require("TVMBackendParallelLaunch", tvms_own);
    runtime->provide("__TVMBackendParallelLaunch", reinterpret_cast<void*>(&launch));
  }

 private:
  struct Loop {
    Task task;
    void* data;
    Group group;
    ErrorObject* error = nullptr;
    bool has_failed = false;
  };

  static int launch(Task task, void* data, int tasks) {
    const opwright_host* host = current;
    if (host == nullptr) return tvms_own(task, data, tasks);
    if (tasks == 0) tasks = static_cast<int>(host->thread_count(host->self));
    Loop loop{task, data, {nullptr, tasks}};
    const int status = host->parallel_for(host->self, tasks, 1, &work, &loop);
    // An error belongs to the thread that has raised it.
    if (loop.error != nullptr) {
      runtime->raise(loop.error);
      runtime->release(loop.error);
    }
    return status != 0 || loop.has_failed ? -1 : 0;
  }

  static void work(void* shared, int64_t begin, int64_t end) {
    Loop& loop = *static_cast<Loop*>(shared);
    for (auto task = static_cast<int>(begin); task < end; ++task) {
      if (loop.task(task, &loop.group, loop.data) == 0) continue;
      if (!exchange_shared(loop.has_failed, true)) runtime->take_error(&loop.error);
    }
  }

  static inline thread_local const opwright_host* current = nullptr;
  static inline int (*tvms_own)(Task task, void* data, int tasks) = nullptr;
  const opwright_host* outer_;
};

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
        memory_(/*uses_hip=*/false, instance.device, host.stream),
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
        texts_.emplace_front(value.characters, static_cast<size_t>(value.count));
        return {Type::text, 0, std::bit_cast<int64_t>(texts_.front().c_str())};
      case OPWRIGHT_KIND_REAL: return {Type::real, 0, std::bit_cast<int64_t>(value.real)};
      case OPWRIGHT_KIND_BOOLEAN: return {Type::boolean, 0, value.integer};
      default: return {Type::integer, 0, value.integer};
    }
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
    return tensors_.emplace_front(new_tensor(own, data, device_)).get();
  }

  const opwright_host& host_;
  dl::Device device_;
  DeviceMemory memory_;
  std::forward_list<Object> tensors_;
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
    const auto [device_type, device] = arguments.device();
    const Threads threads(host);
    void* stream = nullptr;
    if (instance_.device.has_stream) runtime->set_stream(device_type, device, host.stream, &stream);
    Any result;
    const int status = runtime->call(function_, arguments.all().data(),
                                     static_cast<int32_t>(arguments.all().size()), &result);
    if (instance_.device.has_stream) runtime->set_stream(device_type, device, stream, nullptr);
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
