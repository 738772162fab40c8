// Runs a portable op on a stack of PyTorch's stable ABI.
#pragma once

#include <nanobind/nanobind.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <forward_list>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/run.hpp>
#include <opwright/call/values.hpp>

#include "torch_abi.hpp"

OPWRIGHT_BEGIN_DETAIL
namespace stable {

template <class Handle>
struct Deleter;
template <>
struct Deleter<Tensor> {
  void operator()(Tensor* tensor) const { abi->delete_tensor.unchecked(tensor); }
};
template <>
struct Deleter<List> {
  void operator()(List* list) const { abi->delete_list.unchecked(list); }
};
template <>
struct Deleter<String> {
  void operator()(String* text) const { abi->delete_string.unchecked(text); }
};
template <>
struct Deleter<Guard> {
  void operator()(Guard* guard) const { gpu_abi().delete_guard.unchecked(guard); }
};
template <>
struct Deleter<Boxed> {
  void operator()(Boxed* boxed) const {
    if (abi->delete_boxed == nullptr) return std::default_delete<Boxed>()(boxed);
    abi->delete_boxed(boxed);
  }
};

template <class Handle>
using Owned = std::unique_ptr<Handle, Deleter<Handle>>;

template <class Handle>
Owned<Handle> take(Boxed boxed) {
  return Owned<Handle>(std::bit_cast<Handle*>(boxed));
}

template <class Handle>
Boxed give(Owned<Handle> handle) {
  return std::bit_cast<Boxed>(handle.release());
}

/// An optional that has a value. PyTorch frees it, and on Windows may have a heap of its own.
inline Boxed give_optional(Owned<Tensor> tensor) {
  Boxed* optional = nullptr;
  if (abi->new_boxed == nullptr) {
    optional = new Boxed;
  } else if (abi->new_boxed(&optional) != 0) {
    throw std::bad_alloc();
  }
  *optional = give(std::move(tensor));
  return std::bit_cast<Boxed>(optional);
}

struct TorchDevice {
  int32_t type = abi->cpu;
  int32_t index = -1;

  static TorchDevice of(Tensor* tensor) {
    return {abi->device_type(tensor), abi->device_index(tensor)};
  }
  bool operator==(const TorchDevice& other) const {
    return type == other.type && (is_cpu() || index == other.index);
  }
  bool is_cpu() const { return type == abi->cpu; }

  std::string str() const {
    if (type == abi->cuda) return concat({"cuda:", index});
    return is_cpu() ? "cpu" : "another device";
  }
};

/// The stable ABI drops the type of an exception. Python finds it, and gives the reason, if any.
OPWRIGHT_DETAIL_NO_INLINE inline std::string explain_allocation(size_t bytes, TorchDevice device) {
  if (Py_IsInitialized() == 0) return {};
  const nanobind::gil_scoped_acquire acquired;
  const auto memory = nanobind::module_::import_("opwright.hosts.torch.memory");
  return nanobind::str(memory.attr("explain")(bytes, device.str().c_str())).c_str();
}

inline Owned<Tensor> new_tensor(const TensorRef& type, TorchDevice device) {
  const Buffer<int64_t, 8> strides(type.rank(), [&](size_t d) {
    if (type.strides != nullptr) return type.strides[d];
    int64_t stride = 1;
    for (const int64_t size : type.sizes.subspan(d + 1)) stride *= size > 0 ? size : 1;
    return stride;
  });
  Tensor* tensor = nullptr;
  try {
    abi->empty(static_cast<int64_t>(type.rank()), type.sizes.data(), strides.data(),
               abi->dtypes[type.dtype], device.type, device.index, &tensor);
  } catch (const Error&) {
    const std::string reason = explain_allocation(type.bytes(), device);
    if (reason.empty()) throw;
    fail({reason});
  }
  return Owned<Tensor>(tensor);
}

/// Enough to plan a call.
inline TensorRef describe_type(Tensor* tensor) {
  return {.dtype = abi->dtype_from(abi->dtype(tensor)),
          .sizes = {abi->sizes(tensor), static_cast<size_t>(abi->rank(tensor))}};
}

inline TensorRef describe(const Param& param, Tensor* tensor) {
  TensorRef described = describe_type(tensor);
  described.strides = abi->strides(tensor);
  const int64_t bytes = abi->storage_bytes(tensor);
  const int64_t reach = abi->storage_offset(tensor) * described.item_bytes + Bounds(described).end;
  if (reach > bytes && element_count(described.sizes) != 0) {
    storage_is_gone(param, static_cast<size_t>(bytes));
  }
  // Asking for a pointer to write through ends a lazy clone's sharing.
  void* data = param.mutated ? abi->data_to_write(tensor) : abi->data_to_read(tensor);
  described.data = static_cast<std::byte*>(data);
  return described;
}

/// The tensors of a call's arguments or results.
class Tensors {
 public:
  explicit Tensors(size_t params) : singles_(params) {}

  Owned<Tensor>& operator[](Slot slot) {
    return slot.item == kNone ? singles_[slot.param.index] : items_[{slot.param.index, slot.item}];
  }

  void share_with(std::vector<Owned<Tensor>>& holder) const {
    const auto add = [&](const Owned<Tensor>& own) {
      if (own) holder.emplace_back(abi->share(own.get()));
    };
    for (const Owned<Tensor>& single : singles_) add(single);
    for (const auto& [key, item] : items_) add(item);
  }

 private:
  Buffer<Owned<Tensor>, 8> singles_;
  std::map<std::pair<size_t, size_t>, Owned<Tensor>> items_;  // Of lists.
};

/// Owns all that was on the stack, from before anything can be refused.
class Arguments {
 public:
  /// An op that takes no tensor has an anchor before its arguments.
  Arguments(const Op& op, const Boxed* stack, size_t count)
      : op_(op),
        anchor_(take<Tensor>(count > op.arguments.size() ? *stack : 0)),
        tensors_(op.arguments.size()),
        values_(op.arguments.size(), [&](size_t i) {
          return unbox({op.arguments[i]}, op.arguments[i].type, stack[anchor_ ? i + 1 : i]);
        }) {}

  Tensors& tensors() { return tensors_; }

  /// As with built-in ops, an input of rank 0 on the CPU goes with tensors on any device. It is
  /// moved there.
  TorchDevice gather() {
    if (anchor_) return TorchDevice::of(anchor_.get());
    const auto is_host_scalar = [](Slot slot, Tensor* tensor) {
      return !slot.param.mutated && abi->rank(tensor) == 0 && TorchDevice::of(tensor).is_cpu();
    };
    CommonDevice<TorchDevice> common;
    for_each_tensor([&](Slot slot, Owned<Tensor>& tensor) {
      if (!is_host_scalar(slot, tensor.get()))
        common.add(slot.param, TorchDevice::of(tensor.get()));
    });
    const TorchDevice device = common.value_or({});
    if (device.is_cpu()) return device;
    for_each_tensor([&](Slot slot, Owned<Tensor>& tensor) {
      if (!is_host_scalar(slot, tensor.get())) return;
      const Owned<Tensor> scalar =
          std::exchange(tensor, new_tensor(describe_type(tensor.get()), device));
      // A fill takes the number as its argument. A copy would wait for the GPU.
      std::array stack{reinterpret_cast<Boxed>(abi->share(tensor.get())),
                       reinterpret_cast<Boxed>(abi->share(scalar.get()))};
      abi->call("aten::fill_", "Tensor", stack.data());
      abi->delete_tensor(reinterpret_cast<Tensor*>(stack[0]));  // NOLINT(performance-no-int-to-ptr)
    });
    return device;
  }

  Operand operand(const Param& param) {
    const opwright_value& value = values_[param.index];
    if (param.is_tensor_list()) {
      return tensor_lists_.add(param, static_cast<size_t>(value.count), [&](size_t k) {
        if (!tensors_[{param, k}]) fail({Slot{param, k}.name(), " is None"});
        return describe(param, tensors_[{param, k}].get());
      });
    }
    if (Tensor* tensor = tensors_[{param}].get()) return {param, describe(param, tensor)};
    return {param, value};
  }

 private:
  template <class Visit>
  void for_each_tensor(const Visit& visit) {
    for (const Param& param : op_.arguments) {
      if (Owned<Tensor>& single = tensors_[{param}]) visit({param}, single);
      for (size_t k = 0; param.is_tensor_list() && std::cmp_less(k, values_[param.index].count);
           ++k) {
        if (Owned<Tensor>& item = tensors_[{param, k}]) visit({param, k}, item);
      }
    }
  }

  /// A tensor goes into `tensors_`, and has an empty value.
  opwright_value unbox(Slot slot, TypeCode type, Boxed boxed) {
    if (type.is_optional()) {
      return boxed != 0 ? unbox(slot, type.unwrapped(), *take<Boxed>(boxed)) : opwright_value{};
    }
    if (type.is_list()) {
      const Owned<List> list = take<List>(boxed);
      return lists_.list(abi->list_size(list.get()), [&](size_t k) {
        Boxed item = 0;
        abi->list_item(list.get(), k, &item);
        return unbox({slot.param, k}, type.unwrapped(), item);
      });
    }
    switch (type.kind) {
      case OPWRIGHT_KIND_TENSOR:
        if (Owned<Tensor> tensor = take<Tensor>(boxed); abi->is_defined(tensor.get())) {
          tensors_[slot] = std::move(tensor);
        }
        return {};
      case OPWRIGHT_KIND_STRING: {
        String* text = strings_.emplace_front(take<String>(boxed)).get();
        return string_value({abi->string_data(text), abi->string_size(text)});
      }
      case OPWRIGHT_KIND_DTYPE: {
        const opwright_dtype dtype = abi->dtype_from(static_cast<int32_t>(boxed));
        return string_value(TensorRef{.dtype = dtype}.dtype_name());
      }
      case OPWRIGHT_KIND_REAL: return real_value(std::bit_cast<double>(boxed));
      case OPWRIGHT_KIND_BOOLEAN: return integer_value(static_cast<uint8_t>(boxed));
      default: return integer_value(static_cast<int64_t>(boxed));
    }
  }

  const Op& op_;
  Owned<Tensor> anchor_;
  Tensors tensors_;
  std::forward_list<Owned<String>> strings_;
  ValueStore lists_;
  TensorLists tensor_lists_;
  Buffer<opwright_value> values_;
};

class StableServices final : public Services {
 public:
  StableServices(const Op& op, Tensors& given, TorchDevice device)
      : Services(device.is_cpu() ? kCpu : kCuda),
        device_(device),
        guard_(device.is_cpu() ? nullptr : gpu_abi().new_guard(device.index)),
        given_(given),
        copies_(op.arguments.size()),
        results_(op.results.size()) {}

  Boxed boxed_result(const Plan& plan, const Param& result) {
    if (result.is_tensor_list()) {
      List* list = nullptr;
      abi->new_list(plan.length(), &list);
      Owned<List> owned(list);
      plan.for_each_tensor(result,
                           [&](Slot slot) { abi->append(list, give(std::move(results_[slot]))); });
      return give(std::move(owned));
    }
    Owned<Tensor> tensor = std::move(results_[{result}]);
    return result.type.is_optional() && tensor ? give_optional(std::move(tensor))
                                               : give(std::move(tensor));
  }

  /// The stable ABI cannot ask for this setting.
  Varying varying_calls() const override {
    if (Py_IsInitialized() == 0) return Varying::runs;
    const nanobind::gil_scoped_acquire acquired;
    static const nanobind::handle mode =
        nanobind::object(nanobind::module_::import_("torch").attr("get_deterministic_debug_mode"))
            .release();
    return static_cast<Varying>(nanobind::cast<int>(mode()));
  }

  bool allocates_any_layout() const override { return true; }

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    Tensor* tensor = (results_[result] = new_tensor(type, device_)).get();
    void* data = abi->data_to_write(tensor);
    const size_t bytes = zeroed ? type.bytes() : 0;
    if (bytes == 0) return data;
    // PyTorch has threads for it, but its call takes as long as clearing this much.
    constexpr size_t kFewBytes = 1U << 16U;
    if (bytes <= kFewBytes && !device().has_stream) return std::memset(data, 0, bytes);
    abi->zero(tensor);
    return data;
  }

  /// A backward may read a hidden result.
  bool wants(const Param& /*result*/) const override { return true; }

  void* copy_in(Slot argument, const TensorRef& tensor) override {
    Tensor* copy =
        (copies_[argument] = new_tensor({.dtype = tensor.dtype, .sizes = tensor.sizes}, device_))
            .get();
    abi->copy(copy, given_[argument].get(), 0);
    return abi->data_to_write(copy);
  }

  void copy_out(Slot argument, const TensorRef& /*tensor*/, void* /*copy*/) override {
    abi->copy(given_[argument].get(), copies_[argument].get(), 0);
  }

  void warn(const std::string& text) override {
    const nanobind::gil_scoped_acquire acquired;
    if (PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1) == 0) return;
    PyErr_Clear();
    fail({text});
  }

  Stream stream() override { return {gpu_abi().current_stream(device_.index), device_.index}; }

  int64_t thread_count() override {
    uint32_t count = 1;
    abi->thread_count(&count);
    return count;
  }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    using Work = std::pair<opwright_task, void*>;
    Work work(task, data);
    const auto run = [](int64_t begin, int64_t end, void* shared) {
      static_cast<Work*>(shared)->first(static_cast<Work*>(shared)->second, begin, end);
    };
    abi->parallel_for(0, count, grain, run, &work);
  }

  void* scratch(size_t bytes) override {
    const auto size = static_cast<int64_t>(bytes);
    Owned<Tensor> block = new_tensor({.dtype = OPWRIGHT_UINT8, .sizes = {&size, 1}}, device_);
    const std::lock_guard lock(mutex_);
    return abi->data_to_write(blocks_.emplace_front(std::move(block)).get());
  }

  bool can_hold() const override { return true; }

  std::shared_ptr<void> hold() override {
    auto held = std::make_shared<std::vector<Owned<Tensor>>>();
    for (const Tensors* tensors : {&given_, &copies_, &results_}) tensors->share_with(*held);
    return held;
  }

 private:
  TorchDevice device_;
  Owned<Guard> guard_;
  Tensors& given_;
  Tensors copies_;
  Tensors results_;
  std::mutex mutex_;
  std::forward_list<Owned<Tensor>> blocks_;
};

/// Replaces the arguments on the stack with all results, hidden ones too.
inline void run(const Op& op, Boxed* stack, size_t count) {
  Arguments arguments(op, stack, count);
  StableServices services(op, arguments.tensors(), arguments.gather());
  const Buffer<Operand> operands(op.arguments.size(),
                                 [&](size_t i) { return arguments.operand(op.arguments[i]); });
  Call call(op, operands, services);
  call.run();
  for (const Param& result : op.results)
    stack[result.index] = services.boxed_result(call.plan(), result);
}

}  // namespace stable
OPWRIGHT_END_DETAIL
