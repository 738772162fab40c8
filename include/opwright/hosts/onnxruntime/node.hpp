// One node of a session, and one run of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <opwright/hosts/onnxruntime/attributes.hpp>
#include <opwright/hosts/onnxruntime/services.hpp>
#include <opwright/registry/sizes.hpp>
#include <opwright/registry/values.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::ort {

/// All that is known when the session is created. Runs on several threads share it.
struct Node {
  /// Where an argument comes from.
  struct Argument {
    size_t input = kNone;
    Value attribute;            // If it is no input.
    opwright_value constant{};  // The attribute, as a kernel takes it.
  };

  OPWRIGHT_COLD Node(const Api& runtime, const Op& described, const Kernel& chosen,
                     const OrtKernelInfo* info)
      : api(runtime), op(described), kernel(chosen), layout(op), arguments(op.arguments.size()) {
    const Attributes attributes(api, info);
    attributes.check_version();
    find_inputs(info);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Param& param = op.arguments[i];
      if (param.type.holds_tensors()) continue;
      std::optional<Value> found = attributes.find(param);
      if (arguments[i].input == kNone) {
        arguments[i].attribute = found ? std::move(*found) : omitted_argument(param);
        arguments[i].constant = lists.from(arguments[i].attribute);
      } else if (found) {
        fail({param.name, " is both an input and an attribute"});
      }
    }
    if (kernel.device == "CUDA") gpu.emplace(api, info);
  }

  OPWRIGHT_COLD void find_inputs(const OrtKernelInfo* info) {
    size_t count = 0;
    api.check(api.KernelInfo_GetInputCount(info, &count));
    for (size_t i = 0; i < std::min(count, layout.inputs.size()); ++i) {
      size_t terminated_size = 0;
      api.check(api.KernelInfo_GetInputName(info, i, nullptr, &terminated_size));
      if (terminated_size > 1) arguments[layout.inputs[i]].input = i;
    }
  }

  const Api& api;
  const Op& op;
  const Kernel& kernel;
  NodeLayout layout;
  std::vector<Argument> arguments;
  ValueStore lists;
  std::optional<Gpu> gpu;
};

/// Errors do not name the op.
class Run {
 public:
  Run(const Node& node, OrtKernelContext* context)
      : node_(node),
        api_(node.api),
        op_(node.op),
        context_(context),
        services_(api_, context, node.gpu ? &*node.gpu : nullptr),
        frame_(op_, node.kernel),
        extents_(op_.arguments.size()),
        tensors_(op_.signature->param_count) {}

  void operator()() {
    for (size_t i = 0; i < op_.arguments.size(); ++i) read_argument(i);
    const Sizes sizes(op_, extents_.data());
    for (size_t i = 0; i < op_.arguments.size(); ++i) {
      if (extents_[i].rank != kNone && op_.arguments[i].type.holds_tensors()) {
        pass_argument(op_.arguments[i]);
      }
    }
    for (const Param& result : op_.results) pass_result(result, sizes);
    frame_.run(services_.host());
    for (const Param& result : op_.results) {
      if (result.cut_to != kNone && !result.hidden) trim(result);
    }
  }

 private:
  void read_argument(size_t index) {
    const Param& param = op_.arguments[index];
    const Node::Argument& source = node_.arguments[index];
    const OrtValue* input = nullptr;
    if (source.input != kNone) {
      api_.check(api_.KernelContext_GetInput(context_, source.input, &input));
    }
    extents_[index] = Extents::absent();
    if (input != nullptr && param.type.holds_tensors()) {
      Tensor& tensor = tensors_[param.slot];
      tensor.read(api_, input);
      extents_[index] = {tensor.sizes(), tensor.rank()};
      return;
    }
    frame_.set(param, input != nullptr ? lists_.from(numeric_argument(api_, param, input))
                                       : source.constant);
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) extents_[index] = {&frame_.value(param).integer, 0};
  }

  // A value in a graph never changes, so a kernel mutates a copy, which becomes an output.
  void pass_argument(const Param& argument) {
    Tensor& tensor = tensors_[argument.slot];
    if (argument.mutated) {
      const void* original = std::exchange(tensor.data, output(argument));
      services_.memory().copy(tensor.data, original, bytes(argument));
    }
    frame_.set_tensor(argument, tensor.data, tensor.sizes(), nullptr, tensor.rank());
  }

  void pass_result(const Param& result, const Sizes& sizes) {
    Tensor& tensor = tensors_[result.slot];
    sizes.fill(result, tensor.resize(sizes.rank(result)));
    tensor.data = result.hidden || result.cut_to != kNone ? temporary(result) : output(result);
    if (node_.kernel.has(result, OPWRIGHT_PARAM_ZEROED)) {
      services_.memory().zero(tensor.data, bytes(result));
    }
    frame_.set_tensor(result, tensor.data, tensor.sizes(), nullptr, tensor.rank());
  }

  void trim(const Param& result) {
    Tensor& tensor = tensors_[result.slot];
    int64_t count = 0;
    services_.memory().fetch(&count, tensors_[op_.results[result.cut_to].slot].data, sizeof(count));
    tensor.sizes()[0] = checked_rows(op_, result, count, tensor.sizes()[0]);
    services_.memory().copy(output(result), tensor.data, bytes(result));
  }

  size_t bytes(const Param& param) { return tensors_[param.slot].bytes(node_.kernel.dtype(param)); }

  void* temporary(const Param& param) {
    const size_t size = bytes(param);
    if (size == 0) return nullptr;
    void* data = services_.allocate(size);
    if (data == nullptr) fail({"no memory for the ", size, " bytes of ", param.name});
    return data;
  }

  /// Has the runtime allocate an output with the sizes that are noted for `param`.
  void* output(const Param& param) {
    const auto& outputs = node_.layout.outputs;
    const auto index = std::find(outputs.begin(), outputs.end(), &param) - outputs.begin();
    Tensor& tensor = tensors_[param.slot];
    OrtValue* value = nullptr;
    api_.check(api_.KernelContext_GetOutput(context_, static_cast<size_t>(index), tensor.sizes(),
                                            tensor.rank(), &value));
    if (value == nullptr) return temporary(param);
    void* data = nullptr;
    api_.check(api_.GetTensorMutableData(value, &data));
    return data;
  }

  const Node& node_;
  const Api& api_;
  const Op& op_;
  OrtKernelContext* context_;
  Services services_;
  Frame frame_;
  ValueStore lists_;
  Buffer<Extents> extents_;
  Buffer<Tensor, 8> tensors_;  // By slot.
};

}  // namespace detail::ort
OPWRIGHT_END_NAMESPACE
