// A small complete host for portable kernels, on std::thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <opwright/opwright.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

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

  opwright_host abi{sizeof(opwright_host),          this,          nullptr,  0,
                    [](void*) { return kThreads; }, &parallel_for, &allocate};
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
    const auto count =
        static_cast<size_t>(opwright::detail::element_count(sizes.data(), sizes.size()));
    return {dtype,
            sizes,
            {},
            std::make_shared<std::vector<uint8_t>>(count * opwright::detail::kDTypes[dtype].bytes,
                                                   byte)};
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

/// Turns Values into what a kernel takes. They must outlive it.
class Packer {
 public:
  opwright_value pack(const opwright::detail::Value& value) {
    using Kind = opwright::detail::Value::Kind;
    opwright_value packed{};
    packed.present = value.kind != Kind::none ? 1 : 0;
    packed.integer = value.integer;
    if (value.kind == Kind::real) packed.real = value.real;
    if (value.kind == Kind::string) {
      packed.characters = value.text.data();
      packed.count = std::ssize(value.text);
    } else if (value.kind == Kind::list) {
      std::vector<opwright_value>& items = lists_.emplace_back();
      for (const auto& item : value.items) items.push_back(pack(item));
      packed.items = items.data();
      packed.count = std::ssize(items);
    }
    return packed;
  }

 private:
  std::deque<std::vector<opwright_value>> lists_;
};

/// Calls the CPU kernel of `op`, and returns all its results.
inline std::vector<Array> call(const opwright::detail::Op& op, const std::vector<Given>& given) {
  using namespace opwright::detail;
  const size_t count = op.arguments.size();
  std::vector<Value> values(count);
  std::vector<GivenDType> dtypes(count, GivenDType::absent());
  std::vector<Extents> extents(count, Extents::absent());
  for (size_t i = 0; i < count; ++i) {
    if (i < given.size() && given[i].array.bytes != nullptr) {
      dtypes[i] = GivenDType::of(given[i].array.dtype);
      extents[i] = {given[i].array.sizes.data(), given[i].array.sizes.size()};
      continue;
    }
    TypeCode widest = op.arguments[i].type;
    widest.width = widest.kind == OPWRIGHT_KIND_REAL ? OPWRIGHT_FLOAT64 : OPWRIGHT_INT64;
    values[i] =
        (i < given.size() ? read_default(given[i].text, widest) : op.arguments[i].default_value)
            .value();
    if (widest.is(OPWRIGHT_KIND_INTEGER)) extents[i] = {&values[i].integer, 1};
  }

  const Kernel& kernel = select_kernel(op, "CPU", dtypes.data());
  const Sizes sizes(op, extents.data());
  Frame frame(op, kernel);
  const auto set = [&](const Param& param, const Array& array) {
    const int64_t* strides = array.strides.empty() ? nullptr : array.strides.data();
    if (!frame.set_tensor(param, array.bytes->data(), array.sizes.data(), strides,
                          array.sizes.size())) {
      throw std::logic_error(param.name + " needs a copy");
    }
  };
  Packer packer;
  for (size_t i = 0; i < count; ++i) {
    if (dtypes[i].name != nullptr) {
      set(op.arguments[i], given[i].array);
    } else {
      frame.set(op.arguments[i], packer.pack(values[i]));
    }
  }
  std::vector<Array> results;
  for (const Param& result : op.results) {
    Numbers shape(sizes.rank(result));
    sizes.fill(result, shape.data());
    const uint8_t byte = kernel.has(result, OPWRIGHT_PARAM_ZEROED) ? 0 : 0xAA;
    set(result, results.emplace_back(Array::filled(kernel.dtype(result), shape, byte)));
  }
  const ThreadHost host;
  frame.run(host.abi);
  return results;
}
