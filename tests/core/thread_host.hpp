// A small complete host for portable kernels, on std::thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <opwright/call/run.hpp>
#include <opwright/call/values.hpp>
#include <opwright/opwright.hpp>

using Numbers = std::vector<int64_t>;

class ThreadHost {
 public:
  static constexpr int64_t kThreads = 4;

  ThreadHost() = default;
  ThreadHost(const ThreadHost&) = delete;
  ThreadHost& operator=(const ThreadHost&) = delete;
  ~ThreadHost() {
    for (void* block : blocks_) ::operator delete(block, kAlignment);
  }

  opwright_host abi{sizeof(opwright_host),
                    this,
                    nullptr,
                    0,
                    [](void*) { return kThreads; },
                    &parallel_for,
                    &allocate,
                    nullptr,
                    nullptr,
                    nullptr,
                    nullptr,
                    nullptr,
                    nullptr};
  int loops = 0;
  int64_t last_grain = 0;

 private:
  static constexpr std::align_val_t kAlignment{64};

  static int parallel_for(void* self, int64_t count, int64_t grain, opwright_task task,
                          void* data) {
    auto& host = *static_cast<ThreadHost*>(self);
    ++host.loops;
    host.last_grain = grain;
    const int64_t step = std::max(grain, (count + kThreads - 1) / kThreads);
    std::vector<std::thread> threads;
    for (int64_t begin = 0; begin < count; begin += step) {
      threads.emplace_back(task, data, begin, std::min(begin + step, count));
    }
    for (std::thread& thread : threads) thread.join();
    return 0;
  }

  static void* allocate(void* self, size_t bytes) {
    auto& host = *static_cast<ThreadHost*>(self);
    if (bytes > size_t{1} << 30U) return nullptr;
    const std::lock_guard lock(host.mutex_);
    return host.blocks_.emplace_back(::operator new(bytes, kAlignment));
  }

  std::mutex mutex_;
  std::vector<void*> blocks_;
};

/// A tensor. Copies share their elements.
struct Array {
  opwright_dtype dtype = OPWRIGHT_NO_DTYPE;
  Numbers sizes;
  Numbers strides;  // Empty if it is contiguous.
  std::shared_ptr<std::vector<uint8_t>> bytes;

  static Array filled(opwright_dtype dtype, const Numbers& sizes, uint8_t byte = 0) {
    const opwright::detail::TensorRef type{.dtype = dtype, .sizes = sizes};
    return {dtype, sizes, {}, std::make_shared<std::vector<uint8_t>>(type.bytes(), byte)};
  }

  opwright::detail::TensorRef describe() const {
    return {.dtype = dtype,
            .sizes = sizes,
            .data = reinterpret_cast<std::byte*>(bytes->data()),
            .strides = strides.empty() ? nullptr : strides.data()};
  }

  template <class T = float>
  static Array of(const Numbers& sizes, const std::vector<T>& values = {}) {
    Array array = filled(opwright::detail::kDType<T>, sizes);
    std::copy(values.begin(), values.end(), reinterpret_cast<T*>(array.bytes->data()));
    return array;
  }

  template <class T = float>
  std::vector<T> values() const {
    if (dtype != opwright::detail::kDType<T>) throw std::logic_error("the array has another dtype");
    return {reinterpret_cast<const T*>(bytes->data()),
            reinterpret_cast<const T*>(bytes->data() + bytes->size())};
  }
};

/// An array, or the text of any other value.
struct Given {
  // NOLINTBEGIN(google-explicit-constructor): calls are written as brace lists.
  Given(Array tensor) : array(std::move(tensor)) {}
  Given(const char* literal) : text(literal) {}
  // NOLINTEND(google-explicit-constructor)

  Array array;
  std::string text;
};

/// It makes no copies, so that tests see when the engine asks for one.
class __attribute__((visibility("hidden"))) ThreadServices final
    : public opwright::detail::Services {
  using Slot = opwright::detail::Slot;
  using TensorRef = opwright::detail::TensorRef;

 public:
  explicit ThreadServices(ThreadHost& threads)
      : Services(opwright::detail::kCpu), abi_(threads.abi) {}

  void* allocate(Slot /*result*/, const TensorRef& type, bool zeroed) override {
    const Numbers sizes(type.sizes.begin(), type.sizes.end());
    return results.emplace_back(Array::filled(type.dtype, sizes, zeroed ? 0 : 0xAA)).bytes->data();
  }

  void* copy_in(Slot argument, const TensorRef& /*tensor*/) override {
    throw std::logic_error(argument.name() + " needs a copy");
  }

  int64_t thread_count() override { return ThreadHost::kThreads; }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    abi_.parallel_for(abi_.self, count, grain, task, data);
  }

  void* scratch(size_t bytes) override { return abi_.allocate(abi_.self, bytes); }

  std::vector<Array> results;

 private:
  opwright_host abi_;
};

/// Calls the CPU kernel of `op`, and returns all its results.
inline std::vector<Array> call(const opwright::detail::Op& op, const std::vector<Given>& given) {
  using namespace opwright::detail;
  std::vector<Value> values(op.arguments.size());
  ValueStore store;
  std::vector<Operand> operands;
  for (const Param& param : op.arguments) {
    const size_t i = param.index;
    if (i < given.size() && given[i].array.bytes != nullptr) {
      operands.emplace_back(param, given[i].array.describe());
      continue;
    }
    TypeCode widest = param.type;
    widest.width = widest.kind == OPWRIGHT_KIND_REAL ? OPWRIGHT_FLOAT64 : OPWRIGHT_INT64;
    values[i] =
        (i < given.size() ? read_default(given[i].text, widest) : param.default_value).value();
    operands.emplace_back(param, store.from(values[i]));
  }
  ThreadHost threads;
  ThreadServices services(threads);
  Call(op, operands, services).run();
  return services.results;
}
