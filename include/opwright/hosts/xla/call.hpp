// One custom call: finds each argument among its operands and attributes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/run.hpp>
#include <opwright/call/values.hpp>
#include <opwright/hosts/xla/attributes.hpp>
#include <opwright/hosts/xla/services.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

/// Its results are every `Out` that is needed, hidden ones too and untrimmed, and then the new
/// value of each `InOut` that is given. A list has all its tensors in a row, also among the
/// operands.
class CustomCall {
 public:
  CustomCall(const Op& op, const CallFrame& call, const DeviceKind& device)
      : op_(op), call_(call), services_(op, call, device), arguments_(op.arguments.size()) {}

  void run() {
    require_portable(op_);
    const Attributes attributes(call_.attributes);
    assign_operands(attributes.find_string(kOperandsAttribute));
    find_new_values();
    attributes.for_each_argument(op_, [&](size_t index, Value value) {
      if (arguments_[index].operand != nullptr || arguments_[index].value) {
        fail({op_.arguments[index].name, " is given twice"});
      }
      arguments_[index].value = std::move(value);
    });
    const Buffer<Operand> operands(arguments_.size(),
                                   [&](size_t i) { return read(op_.arguments[i]); });
    Call call(op_, operands, services_);
    size_t outs = 0;
    for (const Param& result : op_.results) outs += call.plan().count_of(result);
    if (outs != first_new_value_) wrong_result_count();
    call.run();
  }

 private:
  struct Argument {
    void* const* operand = nullptr;  // For a list, the first.
    std::optional<Value> value;      // For all but a tensor that is given.
  };

  size_t count_of(const Param& param) const { return param.is_tensor_list() ? length_ : 1; }

  /// `marks` has a 1 for each argument that is an operand. Without it, operands are the tensors.
  /// Lists share the operands that are left.
  void assign_operands(std::optional<std::string_view> marks) {
    const auto total = static_cast<size_t>(call_.operands.size);
    const auto wrong_marks = [&] {
      fail({kOperandsAttribute, " needs a digit for each of ", names_of(op_.arguments), ", with ",
            total, " ones"});
    };
    if (marks && marks->size() != op_.arguments.size()) wrong_marks();
    const auto is_single = [&](const Param& param) {
      if (param.is_tensor_list()) return false;
      return marks ? (*marks)[param.index] == '1' : param.type.holds_tensors();
    };
    const auto singles = static_cast<size_t>(std::ranges::count_if(op_.arguments, is_single));
    const auto lists =
        static_cast<size_t>(std::ranges::count_if(op_.arguments, &Param::is_tensor_list));
    if (lists != 0 && total > singles) length_ = (total - singles) / lists;
    if (marks && singles + lists * length_ != total) wrong_marks();
    size_t used = 0;
    for (const Param& param : op_.arguments) {
      if (used == total || (!param.is_tensor_list() && !is_single(param))) continue;
      arguments_[param.index].operand = call_.operands.items + used;
      used += count_of(param);
    }
    if (used < total) fail({"the call has ", total, " operands, not ", used});
  }

  void find_new_values() {
    size_t count = 0;
    for (const Param& param : op_.arguments) {
      if (param.mutated && arguments_[param.index].operand != nullptr) count += count_of(param);
    }
    if (std::cmp_less(call_.results.size, count)) wrong_result_count();
    next_new_value_ = first_new_value_ = static_cast<size_t>(call_.results.size) - count;
  }

  [[noreturn]] void wrong_result_count() const {
    fail({"the call has ", call_.results.size, " results, but needs ", names_of(op_.results),
          op_.mutates() ? " and, since it mutates an argument, the new value of each InOut" : ""});
  }

  Operand read(const Param& param) {
    auto& [operand, value] = arguments_[param.index];
    if (param.is_tensor_list()) {
      void* const* items = operand;
      return tensor_lists_.add(param, length_,
                               [&](size_t k) { return read_tensor({param, k}, items[k]); });
    }
    if (operand != nullptr && param.type.holds_tensors()) {
      return {param, read_tensor({param}, *operand)};
    }
    if (operand != nullptr) value = fetch_numbers(param, describe(*operand));
    if (!value) value = omitted_argument(param);
    return {param, lists_.from(*value)};
  }

  TensorRef read_tensor(Slot slot, const void* operand) {
    return slot.param.mutated ? new_value(slot, describe(operand))
                              : kept_apart(slot, describe(operand));
  }

  /// The kernel mutates the result. With donation, that already is the operand's memory.
  TensorRef new_value(Slot slot, const TensorRef& operand) {
    TensorRef result = services_.declared_result(next_new_value_++, slot, operand);
    services_.memory().copy(result.data, operand.data, operand.bytes());
    result.access = TensorRef::Access::writable;
    return result;
  }

  /// A caller may have told XLA to put an `Out` where an input is.
  TensorRef kept_apart(Slot slot, TensorRef input) {
    for (size_t out = 0; out < first_new_value_; ++out) {
      if (!share_memory(input, describe(call_.results.items[out]))) continue;
      input.data = static_cast<std::byte*>(services_.copy_in(slot, input));
    }
    return input;
  }

  Value fetch_numbers(const Param& param, TensorRef numbers) {
    Buffer<std::byte> copy(numbers.bytes());
    services_.memory().fetch(copy.data(), numbers.data, copy.size());
    numbers.data = copy.data();
    return numeric_argument(param, Numbers::in(numbers));
  }

  const Op& op_;
  const CallFrame& call_;
  CallServices services_;
  std::vector<Argument> arguments_;
  size_t length_ = 0;  // Of each list.
  size_t first_new_value_ = 0;
  size_t next_new_value_ = 0;
  ValueStore lists_;
  TensorLists tensor_lists_;
};

}  // namespace xla
OPWRIGHT_END_DETAIL
