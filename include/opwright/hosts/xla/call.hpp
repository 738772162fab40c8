// One custom call: checks what XLA hands over against the op, and runs its kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/hosts/xla/attributes.hpp>
#include <opwright/hosts/xla/services.hpp>
#include <opwright/registry/frame.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::xla {

/// The call has one result per `Out`, hidden ones too, and none is trimmed. Errors do not name the
/// op.
class Call {
 public:
  Call(const Op& op, const XLA_FFI_CallFrame& call, std::string_view device)
      : op_(op),
        call_(call),
        device_(device),
        services_(call, device != "CPU"),
        arguments_(op.arguments.size()),
        dtypes_(op.arguments.size()),
        extents_(op.arguments.size()) {}

  void operator()() {
    if (!op_.portable())
      fail({"it is written on PyTorch's tensors; only portable kernels run here"});
    if (op_.mutates()) fail({"it mutates an argument, and XLA's arrays never change"});
    if (std::cmp_not_equal(call_.rets.size, op_.results.size())) {
      fail({"the call has ", call_.rets.size, " results, but needs ", names_of(op_.results)});
    }
    const Attributes attributes(call_.attrs);
    assign_operands(attributes.find_string(kOperandsAttribute));
    attributes.for_each_argument(op_, [&](size_t index, Value value) {
      if (arguments_[index].operand != nullptr || arguments_[index].value) {
        fail({op_.arguments[index].name, " is given twice"});
      }
      arguments_[index].value = std::move(value);
    });
    for (size_t i = 0; i < op_.arguments.size(); ++i) read_argument(i);

    const Kernel& kernel = select_kernel(op_, device_, dtypes_.data());
    const Sizes sizes(op_, extents_.data());
    Frame frame(op_, kernel);
    ValueStore lists;
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (arguments_[i].value) {
        frame.set(op_.arguments[i], lists.from(*arguments_[i].value));
      } else {
        pass(frame, op_.arguments[i], *arguments_[i].operand);
      }
    }
    for (size_t i = 0; i < op_.results.size(); ++i) {
      const Param& result = op_.results[i];
      const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(call_.rets.rets[i]);
      check_result(result, buffer, kernel.dtype(result), sizes);
      if (kernel.has(result, OPWRIGHT_PARAM_ZEROED)) {
        services_.memory().zero(buffer.data, bytes(buffer));
      }
      pass(frame, result, buffer);
    }
    frame.run(services_.host());
  }

 private:
  struct Argument {
    const XLA_FFI_Buffer* operand = nullptr;
    std::optional<Value> value;  // For all but a tensor that is given.
  };

  static size_t rank(const XLA_FFI_Buffer& buffer) { return static_cast<size_t>(buffer.rank); }
  static size_t count(const XLA_FFI_Buffer& buffer) {
    return static_cast<size_t>(element_count(buffer.dims, rank(buffer)));
  }
  static size_t bytes(const XLA_FFI_Buffer& buffer) {
    return count(buffer) * kDTypes[dtype_of(buffer.dtype)].bytes;
  }

  static void pass(Frame& frame, const Param& param, const XLA_FFI_Buffer& buffer) {
    frame.set_tensor(param, buffer.data, buffer.dims, nullptr, rank(buffer));
  }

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
        arguments_[i].operand = static_cast<const XLA_FFI_Buffer*>(call_.args.args[used++]);
      }
    }
    if (used < call_.args.size) fail({"the call has ", call_.args.size, " operands, not ", used});
  }

  void read_argument(size_t index) {
    const Param& param = op_.arguments[index];
    auto& [operand, value] = arguments_[index];
    if (operand != nullptr && param.type.holds_tensors()) {
      const opwright_dtype dtype = dtype_of(operand->dtype);
      dtypes_[index] = {dtype, dtype != OPWRIGHT_NO_DTYPE ? kDTypes[dtype].name : "another dtype"};
      extents_[index] = {operand->dims, rank(*operand)};
      return;
    }
    if (operand != nullptr) value = fetch_numbers(param, *operand);
    if (!value) value = omitted_argument(param);
    dtypes_[index] = GivenDType::absent();
    extents_[index] =
        param.type.is(OPWRIGHT_KIND_INTEGER) ? Extents{&value->integer, 0} : Extents::absent();
  }

  Value fetch_numbers(const Param& param, const XLA_FFI_Buffer& buffer) const {
    Buffer<char> copy(bytes(buffer));
    services_.memory().fetch(copy.data(), buffer.data, copy.size());
    return numeric_argument(param,
                            {dtype_of(buffer.dtype), copy.data(), count(buffer), rank(buffer)});
  }

  static void check_result(const Param& result, const XLA_FFI_Buffer& buffer, opwright_dtype dtype,
                           const Sizes& sizes) {
    Buffer<int64_t> shape(sizes.rank(result));
    sizes.fill(result, shape.data());
    if (dtype_of(buffer.dtype) == dtype && rank(buffer) == shape.size() &&
        std::equal(buffer.dims, buffer.dims + buffer.rank, shape.data())) {
      return;
    }
    fail({"the call declares ", result.name, " as ",
          array_text(dtype_of(buffer.dtype), buffer.dims, rank(buffer)), ", but it is ",
          array_text(dtype, shape.data(), shape.size())});
  }

  OPWRIGHT_COLD static std::string array_text(opwright_dtype dtype, const int64_t* sizes,
                                              size_t rank) {
    std::string items;
    for (size_t d = 0; d < rank; ++d) append_item(items, {sizes[d]});
    return concat({kDTypes[dtype].name, "[", items, "]"});
  }

  const Op& op_;
  const XLA_FFI_CallFrame& call_;
  std::string_view device_;
  Services services_;
  // One of each per argument.
  std::vector<Argument> arguments_;
  Buffer<GivenDType> dtypes_;
  Buffer<Extents> extents_;
};

}  // namespace detail::xla
OPWRIGHT_END_NAMESPACE
