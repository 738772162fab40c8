// One kernel of an op as an OrtCustomOp. No exception leaves these callbacks.
#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include <opwright/hosts/onnxruntime/inference.hpp>
#include <opwright/hosts/onnxruntime/services.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

class CustomOp : private CustomOpTable {
 public:
  /// With no `kernel`, it accepts any node of that name and says why it cannot run it. For an op
  /// without fixed types, it accepts any types on the kernel's device, and each run chooses.
  CustomOp(const Api& api, const Op& op, const Kernel* kernel)
      : CustomOpTable(callbacks()), api_(api), op_(op), kernel_(kernel), name_(op_type_of(op)) {
    if (kernel == nullptr) {
      inputs_ = outputs_ = {kAnyTensors};
      return;
    }
    const NodeLayout layout(op);
    for (size_t i = 0; i < layout.single_inputs; ++i) {
      inputs_.push_back(port(op.arguments[layout.inputs[i]]));
    }
    if (op.first_list != kNone) inputs_.push_back(kAnyTensors);
    for (const Param* output : layout.outputs) outputs_.push_back(port(*output));
    if (!has_fixed_types(op)) outputs_ = {kAnyTensors};
    // Older runtimes may crash when they prepare this for a node that skips an input.
    if (api.is_recent) InferOutputShapeFn = &infer;
  }

  const OrtCustomOp* get() const {
    return reinterpret_cast<const OrtCustomOp*>(static_cast<const CustomOpTable*>(this));
  }

 private:
  /// An input or an output.
  struct Port {
    int element_type;
    int characteristic;
    int memory;
  };

  static constexpr Port kAnyTensors{kAnyType, kVariadic, kDeviceMemory};

  Port port(const Param& param) const {
    if (!param.type.holds_tensors()) return {kAnyType, kOptional, kCpuInputMemory};
    return {has_fixed_types(op_) ? kElementTypes.to_host(kernel_->dtype(param)) : kAnyType,
            param.type.is_optional() ? kOptional : kRequired, kDeviceMemory};
  }

  static const CustomOp& self(const OrtCustomOp* op) {
    return static_cast<const CustomOp&>(*reinterpret_cast<const CustomOpTable*>(op));
  }

  static CustomOpTable callbacks() {
    using Self = const OrtCustomOp*;
    CustomOpTable table{};
    table.version = kApiVersion;
    table.GetName = [](Self op) { return self(op).name_.c_str(); };
    table.GetExecutionProviderType = [](Self op) -> const char* {
      const Kernel* kernel = self(op).kernel_;
      return kernel != nullptr ? provider_of(kernel->device) : nullptr;
    };
    table.GetStartVersion = [](Self) { return 1; };
    table.GetInputTypeCount = [](Self op) { return self(op).inputs_.size(); };
    table.GetInputType = [](Self op, size_t i) { return self(op).inputs_[i].element_type; };
    table.GetInputMemoryType = [](Self op, size_t i) { return self(op).inputs_[i].memory; };
    table.GetInputCharacteristic = [](Self op, size_t i) {
      return self(op).inputs_[i].characteristic;
    };
    table.GetOutputTypeCount = [](Self op) { return self(op).outputs_.size(); };
    table.GetOutputType = [](Self op, size_t i) { return self(op).outputs_[i].element_type; };
    table.GetOutputCharacteristic = [](Self op, size_t i) {
      return self(op).outputs_[i].characteristic;
    };
    table.GetVariadicInputMinArity = table.GetVariadicInputHomogeneity =
        table.GetVariadicOutputMinArity =
            table.GetVariadicOutputHomogeneity = [](Self) { return 0; };
    table.CreateKernelV2 = &create;
    table.KernelComputeV2 = &compute;
    table.KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
    return table;
  }

  static OrtStatus* status(const Api& api, const Op& op, const std::exception& error) {
    return api.CreateStatus(kFail, named_error(op, error.what()).c_str());
  }

  static OrtStatus* create(const OrtCustomOp* op, const OrtApi* /*api*/, const OrtKernelInfo* info,
                           void** node) {
    const CustomOp& custom = self(op);
    try {
      if (custom.kernel_ == nullptr) refuse_node(custom.op_);
      *node = new Node(custom.api_, custom.op_, *custom.kernel_, info);
      return nullptr;
    } catch (const std::exception& error) {
      return status(custom.api_, custom.op_, error);
    }
  }

  static OrtStatus* compute(void* state, OrtKernelContext* context) {
    const Node& node = *static_cast<const Node*>(state);
    try {
      NodeServices(node, context).run();
      return nullptr;
    } catch (const std::exception& error) {
      return status(node.api, node.op, error);
    }
  }

  static OrtStatus* infer(const OrtCustomOp* op, OrtShapeInferContext* context) {
    try {
      Inference(self(op).api_, self(op).op_, context).run();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The shapes stay unknown. If they are wrong, the first run says so with the real sizes.
    }
    return nullptr;
  }

  const Api& api_;
  const Op& op_;
  const Kernel* kernel_;
  std::string name_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
