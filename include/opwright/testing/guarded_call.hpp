// Runs a portable kernel with guard zones around all its memory, on the CPU or a GPU.
#pragma once

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/loop.hpp>
#include <opwright/call/run.hpp>
#include <opwright/catalog/query.hpp>
#include <opwright/testing/subject.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Which memory holds a mark. The rest holds zeros. A fault can hide behind one, but not behind
/// both.
struct Marks {
  bool contents = false;  // Of the results, and of scratch memory.
  bool guards = false;
  std::string guards_of{};       // Only those of this tensor.
  bool numbered_guards = false;  // The guards of each tensor hold another number.
  std::string between_loops{};   // This tensor, whenever no loop runs.
};

/// A host of its own, on the device of its arguments. On the CPU it runs the pieces of a loop one
/// after the other, so no race changes what it sees.
class GuardedCall final : public Services {
 public:
  GuardedCall(const Subject& subject, const Stack& arguments, Marks marks = {},
              bool checks_rows = false)
      : Services(subject.device_of(arguments).is_cpu() ? kCpu : kCuda),
        subject_(subject),
        arguments_(arguments),
        device_(subject.device_of(arguments)),
        marks_(std::move(marks)),
        checks_rows_(checks_rows) {}

  /// Throws a Fault if the kernel writes to a guard. It does not change the arguments.
  Outcome run() {
    const c10::DeviceGuard current(device_);
    const Op& op = subject_.op;
    Stack arguments = arguments_;
    for (const size_t i : subject_.self.tensors) {
      const Param& param = op.arguments[i];
      size_t item = 0;
      arguments[i] = map_tensors(arguments_[i], [&](const at::Tensor& tensor) {
        const Slot slot{param, param.is_tensor_list() ? item++ : kNone};
        return tensor.defined() ? guarded_copy(slot, tensor) : tensor;
      });
    }
    const TorchOperands described(op, arguments.data());
    std::vector<Operand> operands(described.all().begin(), described.all().end());
    for (Operand& operand : operands) {
      // PyTorch gives an empty tensor no address, and a kernel that indexes one would crash.
      if (operand.tensor) operand.tensor->data = given_.at(operand.slot().name()).data();
    }
    subject_.reseed(arguments);
    start_results(op, results_);
    Call(op, operands, *this).run();
    wait_for(device_);
    for (const Zone& zone : zones_) zone.check();
    return subject_.outcome(arguments, Stack(results_.begin(), results_.end()));
  }

  /// Those of the call's tensors, once it has run.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Zone& zone : zones_) add_once(all, zone.name);
    return all;
  }

  bool has_looped() const { return loops_ != OPWRIGHT_LOOP_ENDS; }
  bool has_captured_an_object() const { return loops_ == OPWRIGHT_LOOP_BEGINS_WITH_OBJECTS; }

 private:
  static constexpr int64_t kThreads = 3;
  static constexpr int64_t kGpuAlignment = 512;  // A kernel may rely on what PyTorch gives.

  struct Zone {
    std::byte* data() const {
      return static_cast<std::byte*>(buffer.data_ptr()) + untouched.nbytes();
    }

    at::Tensor inside() const {
      return buffer.narrow(0, untouched.numel(), buffer.numel() - 2 * untouched.numel());
    }

    void check() const {
      const auto item = static_cast<int64_t>(buffer.itemsize());
      const int64_t span = buffer.numel() - 2 * untouched.numel();
      const auto* expected = static_cast<const std::byte*>(untouched.const_data_ptr());
      for (const int64_t first : {span, -untouched.numel()}) {
        const at::Tensor values =
            values_of(buffer.narrow(0, untouched.numel() + first, untouched.numel()));
        const auto* guard = static_cast<const std::byte*>(values.const_data_ptr());
        if (std::memcmp(guard, expected, untouched.nbytes()) == 0) continue;
        const std::byte* found = std::mismatch(guard, guard + untouched.nbytes(), expected).first;
        throw Fault{
            concat({"the kernel writes to ", name, " at the flat index ",
                    first + (found - guard) / item, ", but it has ", tensor.numel(), " elements"})};
      }
    }

    std::string name;
    at::Tensor buffer;
    at::Tensor untouched;  // What each of the two guards holds, on the CPU.
    at::Tensor tensor;
  };

  struct Hidden {
    at::Tensor inside;
    at::Tensor values;
    at::Tensor marks;
  };

  /// An integer may be used as an index, so its mark is small.
  static double filling(bool is_marked, at::ScalarType dtype) {
    if (!is_marked) return 0;
    return c10::isIntegralType(dtype, /*includeBool=*/true)
               ? 1
               : std::numeric_limits<double>::quiet_NaN();
  }

  /// For the guards of the next zone.
  double guard_filling(const std::string& name, at::ScalarType dtype) const {
    if (!marks_.numbered_guards) return filling(marks_.guards || marks_.guards_of == name, dtype);
    if (dtype == at::kBool) return static_cast<double>(zones_.size() % 2);
    const auto number = static_cast<double>(2 + zones_.size() % 6);
    return c10::isFloatingType(dtype) ? -number : number;  // A ReLU changes a negative one too.
  }

  /// Contiguous if there are no strides. It is aligned as a tensor with that storage offset.
  Zone add_zone(const std::string& name, at::ScalarType dtype, c10::IntArrayRef sizes,
                const int64_t* strides, int64_t offset = 0) {
    const c10::IntArrayRef steps(strides, strides != nullptr ? sizes.size() : 0);
    const int64_t span = strides != nullptr ? span_of(sizes, steps) : element_count(sizes);
    const int64_t guard =
        std::clamp<int64_t>(span, 1024, 1U << 20U) / kGpuAlignment * kGpuAlignment;
    const int64_t shift = offset % kGpuAlignment;
    const at::Tensor buffer =
        new_tensor({shift + span + 2 * guard}, dtype, device_).slice(0, shift);
    const std::lock_guard lock(mutex_);
    buffer.fill_(guard_filling(name, dtype));
    const at::Tensor inside = buffer.narrow(0, guard, span).fill_(filling(marks_.contents, dtype));
    zones_.push_back({name, buffer, copy_to(buffer.narrow(0, 0, guard), at::kCPU),
                      strides != nullptr ? inside.as_strided(sizes, steps) : inside.view(sizes)});
    return zones_.back();
  }

  at::Tensor guarded_copy(Slot slot, const at::Tensor& tensor) {
    if (!is_dense(tensor)) fail({slot.name(), " is no dense tensor"});
    const Zone zone = add_zone(slot.name(), tensor.scalar_type(), tensor.sizes(),
                               tensor.strides().data(), tensor.storage_offset());
    const int64_t span = span_of(tensor.sizes(), tensor.strides());
    zone.tensor.as_strided({span}, {1}).copy_(tensor.as_strided({span}, {1}));
    return (given_[slot.name()] = zone).tensor;
  }

  static c10::IntArrayRef sizes_of(const TensorRef& type) {
    return {type.sizes.data(), type.rank()};
  }

  /// Each fault has one check that finds it, in a debug build as in any other.
  Watches watches(const Op& /*op*/) const override {
    return {.rows = checks_rows_, .writes = false, .loops = device_.is_cpu()};
  }

  void launch(const Frame& frame) override {
    Services::launch(frame);
    if (!finding_.empty()) throw Fault{finding_};
  }

  void watch_loop(opwright_loop_event event) override {
    if (event == OPWRIGHT_BODY_BEGINS || event == OPWRIGHT_BODY_ENDS) {
      is_in_body_ = event == OPWRIGHT_BODY_BEGINS;
    } else if (is_in_body_) {
      loops_ = std::max(loops_, event);
      running_loops_ += event == OPWRIGHT_LOOP_ENDS ? -1 : 1;
    }
    is_in_body_&& running_loops_ == 0 ? hide() : reveal();
  }

  /// Puts marks in the place of a tensor's values.
  void hide() {
    for (const Zone& zone : zones_) {
      if (zone.name != marks_.between_loops) continue;
      const at::Tensor inside = zone.inside();
      const at::Tensor values = inside.clone();
      inside.fill_(filling(/*is_marked=*/true, inside.scalar_type()));
      hidden_.push_back({inside, values, inside.clone()});
    }
  }

  void reveal() {
    for (const auto& [inside, values, marks] : std::exchange(hidden_, {})) {
      if (!inside.view(at::kByte).equal(marks.view(at::kByte))) {
        finding_ = concat({"the body writes to ", marks_.between_loops, kOutsideLoopAdvice});
      }
      inside.copy_(values);
    }
  }

  bool allocates_any_layout() const override { return true; }
  bool wants(const Param& /*result*/) const override { return true; }

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    const Zone zone =
        add_zone(result.name(), kScalarTypes.to_host(type.dtype), sizes_of(type), type.strides);
    if (zeroed) zone.tensor.zero_();
    put_result(results_, result, zone.tensor);
    return zone.data();
  }

  void* copy_in(Slot argument, const TensorRef& type) override {
    const at::Tensor& given = given_.at(argument.name()).tensor;
    const Zone zone = add_zone(argument.name(), given.scalar_type(), sizes_of(type), nullptr);
    copies_[argument.name()] = zone.tensor.copy_(given);
    return zone.data();
  }

  void copy_out(Slot argument, const TensorRef& /*type*/, void* /*copy*/) override {
    given_.at(argument.name()).tensor.copy_(copies_.at(argument.name()));
  }

  void warn(const std::string& /*text*/) override {}

  Stream stream() override { return {current_cuda_stream(device_), device_.index()}; }

  int64_t thread_count() override { return kThreads; }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    const LoopPieces pieces(count, grain, kThreads, task, data);
    for (int64_t piece = 0; piece < pieces.size(); ++piece) pieces.run(piece);
  }

  /// Its mark is a NaN as any float, and -1 as any signed integer.
  void* scratch(size_t bytes) override {
    const Zone zone = add_zone("scratch memory", at::kByte, {static_cast<int64_t>(bytes)}, nullptr);
    zone.tensor.fill_(marks_.contents ? 0xFF : 0);
    return zone.data();
  }

  bool can_hold() const override { return true; }
  std::shared_ptr<void> hold() override { return std::make_shared<std::vector<Zone>>(zones_); }

  const Subject& subject_;
  const Stack& arguments_;
  c10::Device device_;
  Marks marks_;
  bool checks_rows_;
  std::mutex mutex_;
  std::vector<Zone> zones_;
  std::map<std::string, Zone> given_;
  std::map<std::string, at::Tensor> copies_;
  Results results_;
  std::vector<Hidden> hidden_;
  opwright_loop_event loops_ = OPWRIGHT_LOOP_ENDS;  // The highest so far.
  bool is_in_body_ = false;
  int running_loops_ = 0;
  std::string finding_;
};

inline Outcome run_guarded(const Subject& subject, const Stack& arguments, Marks marks = {}) {
  return GuardedCall(subject, arguments, std::move(marks)).run();
}

/// Makes a call, under guard if it can. Gives the op's reason if it refuses the call, and throws
/// if that shows a fault.
inline std::optional<std::string> refusal(const Subject& subject, const Stack& arguments) {
  const c10::Device device = subject.device_of(arguments);
  try {
    if (subject.falls_back_to_portable_kernel(arguments)) {
      run_guarded(subject, subject.moved_to(arguments, at::kCPU));
    }
    subject.can_guard(arguments) ? run_guarded(subject, arguments) : subject.run(arguments);
    return std::nullopt;
  } catch (const Fault&) {
    throw;
  } catch (const KernelFault& fault) {
    throw Fault{fault.what()};
  } catch (const std::exception& error) {
    if (is_lost(device)) throw Fault{"the device fails: " + message_of(error)};
    return message_of(error);
  }
}

/// The same values in the most precise dtypes that the op takes. An ATen kernel tells its dtypes
/// only by refusing one.
inline Stack widest_accepted(const Subject& subject, const Stack& arguments) {
  Stack wide = subject.widened(arguments);
  if (subject.text(wide) == subject.text(arguments) || refusal(subject, wide)) return arguments;
  return wide;
}

}  // namespace harness
OPWRIGHT_END_DETAIL
