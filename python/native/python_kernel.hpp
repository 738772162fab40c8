// A kernel whose body is a Python function.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>

#include "foreign_kernel.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_DETAIL

/// The right of a thread to enter Python. One that tried while Python ends would be killed.
class Admission {
 public:
  Admission() {
    ++inside;
    const std::thread::id last = closer;
    if (last == std::thread::id() ||
        (last == std::this_thread::get_id() && Py_IsInitialized() != 0))
      return;
    --inside;
    fail({"Python is exiting"});
  }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() { --inside; }

  /// Admits no other thread from now on, and gives those inside some time to leave.
  static void close() {
    using namespace std::chrono_literals;
    closer = std::this_thread::get_id();
    const nb::gil_scoped_release released;
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while (inside > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  }

 private:
  static inline std::atomic<int> inside = 0;
  static inline std::atomic<std::thread::id> closer{};
};

/// The owner of a call's arrays. If any outlives the call, it has the host keep their memory.
class Lease {
 public:
  explicit Lease(const opwright_host& host)
      : host_(host), owner_(held_, [](void* held) noexcept { delete static_cast<Held*>(held); }) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    if (is_possible() && Py_REFCNT(owner_.ptr()) > 1)
      *held_ = Held(host_.hold(host_.self), host_.release);
  }

  bool is_possible() const { return host_.hold != nullptr; }
  nb::handle owner() const { return owner_; }

 private:
  using Held = std::unique_ptr<void, void (*)(void*)>;

  const opwright_host& host_;
  Held* held_ = new Held(nullptr, nullptr);
  nb::capsule owner_;
};

/// `runner` is a Runner of python_ops/runner.py.
class PythonKernel {
 public:
  PythonKernel(Instance instance, nb::object runner)
      : instance_(std::move(instance)),
        runner_(std::move(runner)),
        prepare_(runner_.attr("prepare")),
        direct_(runner_.attr("run")) {}

  void run(const opwright_value* values, const opwright_host& host) const {
    const Admission admission;
    const nb::gil_scoped_acquire acquired;
    const Lease lease(host);
    try {
      prepare_();
      nb::list arguments;
      for (const Instance::Parameter& parameter : instance_.parameters) {
        arguments.append(object_for(parameter, parameter.type, *values++, host, lease));
      }
      if (lease.is_possible() && !instance_.device.has_stream) {
        direct_(arguments);
      } else if (instance_.device.has_stream) {
        runner_.attr("run_on_gpu")(arguments, host.device_index,
                                   reinterpret_cast<uintptr_t>(host.stream), lease.is_possible());
      } else {
        runner_.attr("run_on_copies")(arguments);
      }
    } catch (const nb::python_error& error) {
      const std::string text(
          text_of(runner_.attr("report")(error.value(), error.traceback(), lease.is_possible())));
      error.matches(PyExc_IndexError) ? blame_kernel({text}) : fail({text});
    }
  }

 private:
  nb::object object_for(const Instance::Parameter& parameter, TypeCode type,
                        const opwright_value& value, const opwright_host& host,
                        const Lease& lease) const {
    if (!type.holds_tensors() || value.present == 0) return to_python(owned(value, type));
    if (type.is_list()) {
      nb::list items;
      for (int64_t k = 0; k < value.count; ++k) {
        items.append(object_for(parameter, type.unwrapped(), value.items[k], host, lease));
      }
      return items;
    }
    const TensorRef tensor = parameter.describe(value);
    if (!instance_.device.has_stream)
      return Numpy::get().view(tensor, parameter.is_written(), lease.owner());
    return runner_.attr("gpu_array")(reinterpret_cast<uintptr_t>(tensor.data),
                                     to_tuple(tensor.sizes),
                                     to_tuple({tensor.strides, tensor.rank()}), tensor.dtype_name(),
                                     host.device_index, lease.owner());
  }

  Instance instance_;
  nb::object runner_;
  nb::object prepare_;
  nb::object direct_;
};

OPWRIGHT_END_DETAIL
