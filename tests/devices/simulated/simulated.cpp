#include "simulated.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/MPSHooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace simulated {
namespace {

constexpr int kStreamsPerDevice = 8;
constexpr c10::StreamId kPoolStream = 7;
std::atomic<int64_t> waits;
bool capturing = false;
bool lost = false;
std::vector<std::function<void()>> queued;  // On the pool's stream.

void run_queued() {
  for (const auto& work : std::exchange(queued, {})) work();
}

template <c10::DeviceType Type>
constexpr c10::DeviceIndex kCount = Type == at::kCUDA ? 2 : 1;

/// Work is done as it is queued, but on the stream from the pool. So events have nothing to do.
template <c10::DeviceType Type>
class Guard : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return Type; }
  c10::DeviceIndex deviceCount() const noexcept override { return kCount<Type>; }
  c10::Device getDevice() const override { return {Type, current}; }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current = device.index(); }
  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() < kCount<Type>, "there is no device ", device);
    if (device.has_index()) current = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override {
    if (!device.has_index()) device = getDevice();
    return c10::Stream(c10::Stream::UNSAFE, device, streams.at(device.index()));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream before = getStream(stream.device());
    streams.at(stream.device_index()) = stream.id();
    return before;
  }
  // Older versions of PyTorch have no such function to override.
#ifdef __clang__
#pragma clang diagnostic ignored "-Winconsistent-missing-override"
#endif
  // NOLINTNEXTLINE(modernize-use-override, readability-identifier-naming)
  virtual void* getStreamNativeHandle(c10::Stream stream) const { return handle_of(stream); }

  // NOLINTNEXTLINE(modernize-use-override, readability-identifier-naming)
  virtual bool isStreamCapturing(const c10::Stream& /*stream*/) const { return capturing; }

  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, kPoolStream);
  }
  void synchronizeDevice(c10::DeviceIndex /*index*/) const override {
    ++waits;
    run_queued();
    TORCH_CHECK(!lost, "CUDA error: misaligned address");
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { ++waits; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}

  static inline thread_local c10::DeviceIndex current = 0;
  static inline thread_local std::array<c10::StreamId, kCount<Type>> streams{};
};

struct Allocations {
  std::mutex mutex;
  std::map<const void*, c10::Device> devices;
};

Allocations& allocations() {
  static Allocations& all = *new Allocations;  // Tensors may outlive static objects.
  return all;
}

/// Allocates on the current device, as PyTorch's own do.
template <c10::DeviceType Type>
class Allocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device(Type, Guard<Type>::current);
    void* memory = c10::alloc_cpu(bytes);
    const std::lock_guard lock(allocations().mutex);
    if (memory != nullptr) allocations().devices.insert_or_assign(memory, device);
    return {memory, memory, &release, device};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }

 private:
  static void release(void* memory) {
    const std::lock_guard lock(allocations().mutex);
    allocations().devices.erase(memory);
    c10::free_cpu(memory);
  }
};

/// A CPU tensor on the same memory.
at::Tensor on_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

bool is_queued(const at::Tensor& tensor) {
  return tensor.is_cuda() && Guard<at::kCUDA>().getStream(tensor.device()).id() == kPoolStream;
}

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool /*non_blocking*/) {
  if (to.is_cpu() || from.is_cpu()) ++waits;
  const auto work = [=] { on_cpu(to).copy_(on_cpu(from)); };
  is_queued(to) ? static_cast<void>(queued.emplace_back(work)) : work();
  return to;
}

at::Tensor& fill(at::Tensor& tensor, const at::Scalar& value) {
  // The checker fills a large tensor that nobody reads, only to keep that stream busy.
  if (!is_queued(tensor) || tensor.nbytes() < (1U << 26U)) on_cpu(tensor).fill_(value);
  return tensor;
}

at::Tensor& fill_from(at::Tensor& tensor, const at::Tensor& value) {
  return fill(tensor, value.item());
}

at::Tensor& zero(at::Tensor& tensor) { return fill(tensor, 0); }

at::Scalar item(const at::Tensor& tensor) {
  ++waits;
  return on_cpu(tensor).item();
}

template <c10::DeviceType Type, c10::DispatchKey Key>
struct Backend {
  template <class T>
  using Maybe = std::optional<T>;

  static at::Tensor empty(c10::IntArrayRef sizes, Maybe<at::ScalarType> dtype,
                          Maybe<at::Layout> /*layout*/, Maybe<at::Device> device,
                          Maybe<bool> /*pinned*/, Maybe<at::MemoryFormat> format) {
    const c10::DeviceGuard guard(device.value_or(Type));
    return at::detail::empty_generic(sizes, &allocator, c10::DispatchKeySet(Key),
                                     c10::dtype_or_default(dtype), format);
  }

  static at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                                  Maybe<at::ScalarType> dtype, Maybe<at::Layout> /*layout*/,
                                  Maybe<at::Device> device, Maybe<bool> /*pinned*/) {
    const c10::DeviceGuard guard(device.value_or(Type));
    return at::detail::empty_strided_generic(sizes, strides, &allocator, c10::DispatchKeySet(Key),
                                             c10::dtype_or_default(dtype));
  }

  /// Returns false, and does nothing, if PyTorch has this back end.
  template <class Hooks, class Registry>
  static bool install(Registry* hooks, const char* hooks_name) {
    if (c10::impl::hasDeviceGuardImpl(Type)) return false;
    const c10::impl::DeviceGuardImplRegistrar guard(Type, new Guard<Type>);
    hooks->Register(hooks_name, [](auto...) { return std::make_unique<Hooks>(); });
    static torch::Library aten(torch::Library::IMPL, "aten", Key, __FILE__, __LINE__);
    aten.impl("empty.memory_format", &empty);
    aten.impl("empty_strided", &empty_strided);
    aten.impl("as_strided", &at::native::as_strided_tensorimpl);
    aten.impl("view", &at::native::view);
    aten.impl("_reshape_alias", &at::native::_reshape_alias);
    aten.impl("copy_", &copy);
    aten.impl("fill_.Scalar", &fill);
    aten.impl("fill_.Tensor", &fill_from);
    aten.impl("zero_", &zero);
    aten.impl("_local_scalar_dense", &item);
    return true;
  }

  static inline Allocator<Type> allocator;
};

/// What `.to()` and autograd ask of a back end. Python has fixed its answers before it loads this.
template <class Interface, c10::DeviceType Type>
struct Hooks : Interface {
  void init() const override {}
  bool isBuilt() const override { return Type == at::kCUDA; }  // PyTorch allows one accelerator.
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return kCount<Type>; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

const bool has_cuda =
    Backend<at::kCUDA, c10::DispatchKey::CUDA>::install<Hooks<at::CUDAHooksInterface, at::kCUDA>>(
        at::CUDAHooksRegistry(), "CUDAHooks");
const bool has_mps =
    Backend<at::kMPS, c10::DispatchKey::MPS>::install<Hooks<at::MPSHooksInterface, at::kMPS>>(
        at::MPSHooksRegistry(), "MPSHooks");

at::Tensor moved(const at::Tensor& tensor, const std::string& device) {
  return at::empty(tensor.sizes(), tensor.options().device(c10::Device(device))).copy_(tensor);
}

TORCH_LIBRARY(simulated, m) { m.def("to(Tensor tensor, str device) -> Tensor", &moved); }

}  // namespace

bool is_simulated(c10::DeviceType type) {
  return type == at::kCUDA ? has_cuda : type == at::kMPS && has_mps;
}

void* handle_of(c10::Stream stream) {
  static std::array<std::array<char, kStreamsPerDevice>, kCount<at::kCUDA>> handles;
  return &handles.at(stream.device_index()).at(stream.id());
}

c10::Device device_of(const void* address) {
  const std::lock_guard lock(allocations().mutex);
  const auto found = allocations().devices.find(address);
  return found != allocations().devices.end() ? found->second : at::kCPU;
}

int64_t synchronizations() { return waits; }

void run_earlier_work(void* stream) {
  if (stream == handle_of(c10::Stream(c10::Stream::UNSAFE, {at::kCUDA, 0}, kPoolStream)))
    run_queued();
}

void set_capturing(bool is_capturing) { capturing = is_capturing; }
void set_lost(bool is_lost) { lost = is_lost; }

/// How PyTorch 2.10 tells the current stream.
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t index, void** handle) {
  *handle =
      handle_of(Guard<at::kCUDA>().getStream({at::kCUDA, static_cast<c10::DeviceIndex>(index)}));
  return 0;
}

}  // namespace simulated
