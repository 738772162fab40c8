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
#include <opwright/hosts/xla/adapter.hpp>
#include <opwright/hosts/xla/attributes.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

/// Its results are every `Out`, hidden ones too and untrimmed, and then the new value of each
/// `InOut` that is given.
class CustomCall {
 public:
  CustomCall(const Op& op, const XLA_FFI_CallFrame& call, const DeviceKind& device)
      : op_(op), call_(call), adapter_(call, device), arguments_(op.arguments.size()) {}

  void run() {
    require_portable(op_);
    const Attributes attributes(call_.attrs);
    assign_operands(attributes.find_string(kOperandsAttribute));
    check_result_count();
    attributes.for_each_argument(op_, [&](size_t index, Value value) {
      if (arguments_[index].operand != nullptr || arguments_[index].value) {
        fail({op_.arguments[index].name, " is given twice"});
      }
      arguments_[index].value = std::move(value);
    });
    const Buffer<Operand> operands(arguments_.size(),
                                   [&](size_t i) { return read(op_.arguments[i]); });
    Call(op_, operands, adapter_).run();
  }

 private:
  struct Argument {
    const void* operand = nullptr;
    std::optional<Value> value;  // For all but a tensor that is given.
  };

  /// `marks` has a 1 for each argument that is an operand. Without it, operands are the tensors.
  void assign_operands(std::optional<std::string_view> marks) {
    if (marks && (marks->size() != op_.arguments.size() ||
                  std::count(marks->begin(), marks->end(), '1') != call_.args.size)) {
      fail({kOperandsAttribute, " needs a digit for each of ", names_of(op_.arguments), ", with ",
            call_.args.size, " ones"});
    }
    int64_t used = 0;
    for (size_t i = 0; i < op_.arguments.size() && used < call_.args.size; ++i) {
      if (marks ? (*marks)[i] == '1' : op_.arguments[i].type.holds_tensors()) {
        arguments_[i].operand = call_.args.args[used++];
      }
    }
    if (used < call_.args.size) fail({"the call has ", call_.args.size, " operands, not ", used});
  }

  void check_result_count() const {
    size_t count = op_.results.size();
    for (const Param& param : op_.arguments) {
      if (param.mutated && arguments_[param.index].operand != nullptr) ++count;
    }
    if (std::cmp_equal(call_.rets.size, count)) return;
    fail({"the call has ", call_.rets.size, " results, but needs ", names_of(op_.results),
          op_.mutates() ? " and, since it mutates an argument, the new value of each InOut" : ""});
  }

  Operand read(const Param& param) {
    auto& [operand, value] = arguments_[param.index];
    if (operand != nullptr && param.type.holds_tensors()) {
      return {param, param.mutated ? new_value(param, describe(operand))
                                   : kept_apart(param, describe(operand))};
    }
    if (operand != nullptr) value = fetch_numbers(param, describe(operand));
    if (!value) value = omitted_argument(param);
    return {param, lists_.from(*value)};
  }

  /// The kernel mutates the result. With donation, that already is the operand's memory.
  TensorRef new_value(const Param& param, const TensorRef& operand) {
    TensorRef result = adapter_.declared_result(next_new_value_++, param, operand);
    adapter_.memory().copy(result.data, operand.data, operand.bytes());
    result.access = TensorRef::Access::writable;
    return result;
  }

  /// A caller may have told XLA to put an `Out` where an input is.
  TensorRef kept_apart(const Param& param, TensorRef input) {
    for (const Param& result : op_.results) {
      if (!share_memory(input, describe(call_.rets.rets[result.index]))) continue;
      input.data = static_cast<std::byte*>(adapter_.copy_in(param, input));
    }
    return input;
  }

  Value fetch_numbers(const Param& param, TensorRef numbers) {
    Buffer<std::byte> copy(numbers.bytes());
    adapter_.memory().fetch(copy.data(), numbers.data, copy.size());
    numbers.data = copy.data();
    return numeric_argument(param, Numbers::in(numbers));
  }

  const Op& op_;
  const XLA_FFI_CallFrame& call_;
  CallAdapter adapter_;
  std::vector<Argument> arguments_;
  size_t next_new_value_ = op_.results.size();
  ValueStore lists_;
};

}  // namespace xla
OPWRIGHT_END_DETAIL
