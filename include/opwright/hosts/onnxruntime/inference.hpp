// Gives the runtime the shapes of a node's outputs, from the shape text.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <opwright/call/onnx_node.hpp>
#include <opwright/call/plan.hpp>
#include <opwright/call/values.hpp>
#include <opwright/hosts/onnxruntime/api.hpp>
#include <opwright/hosts/onnxruntime/graph_sizes.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

class Inference {
 public:
  Inference(const Api& api, const Op& op, const OrtShapeInferContext* node)
      : api_(api), op_(op), node_(node), layout_(op), shapes_(op.arguments.size()) {}

  /// Throws if the shapes do not fit, or are not known well enough.
  void run() {
    const Buffer<Operand> operands(op_.arguments.size(),
                                   [&](size_t i) { return read(op_.arguments[i]); });
    // The runtime asks only an op's first kernel, whatever the node's types.
    const Plan plan(op_, operands, kAnyDevice, &graph_);
    for (size_t output = 0; output < layout_.outputs.size(); ++output) {
      const Param& param = *layout_.outputs[output];
      // An optional output may be missing from the node, and the runtime does not say.
      if (param.type.is_optional()) continue;
      auto sizes = plan.sizes_of(param);
      if (param.cut_to != kNone) sizes[0] = graph_.encode({});
      set_output(output, plan.dtype_of(param), sizes);
    }
  }

 private:
  Operand read(const Param& param) {
    const std::vector<size_t>& inputs = layout_.inputs;
    const auto input = static_cast<size_t>(std::ranges::find(inputs, param.index) - inputs.begin());
    size_t count = 0;
    OrtTensorTypeAndShapeInfo* info = nullptr;
    int element_type = kAnyType;
    api_.check(api_.ShapeInferContext_GetInputCount(node_, &count));
    if (input < std::min(count, inputs.size())) {
      api_.check(api_.ShapeInferContext_GetInputTypeShape(node_, input, &info));
      api_.check(api_.GetTensorElementType(info, &element_type));
    }
    const bool given = element_type != kAnyType;
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
      return {param, integer_value(graph_.encode(given ? GraphSize() : read_integer(param)))};
    }
    if (!given || !param.type.holds_tensors()) return {param, opwright_value{}};

    const std::vector<int64_t>& sizes = shapes_[param.index] = read_shape(info);
    // The runtime reports an unknown rank as 0.
    if (param.shape.has_ellipsis && sizes.empty()) fail({param.name, " may have any rank"});
    return {param, TensorRef{.dtype = kElementTypes.from_host(element_type), .sizes = sizes}};
  }

  std::vector<int64_t> read_shape(const OrtTensorTypeAndShapeInfo* info) {
    size_t rank = 0;
    api_.check(api_.GetDimensionsCount(info, &rank));
    std::vector<int64_t> values(rank);
    std::vector<const char*> names(rank, "");
    api_.check(api_.GetDimensions(info, values.data(), rank));
    api_.check(api_.GetSymbolicDimensions(info, names.data(), rank));
    for (size_t d = 0; d < rank; ++d) {
      if (values[d] < 0) values[d] = graph_.encode({.name = names[d]});
    }
    return values;
  }

  const OrtOpAttr* find_attribute(const std::string& name) const {
    const OrtOpAttr* attribute = nullptr;
    api_.succeeds(api_.ShapeInferContext_GetAttribute(node_, name.c_str(), &attribute));
    return attribute;
  }

  GraphSize read_integer(const Param& param) const {
    if (const OrtOpAttr* attribute = find_attribute(param.name)) {
      int64_t value = 0;
      size_t size = 0;
      OrtStatus* status =
          api_.ReadOpAttr(attribute, kIntegerAttribute, &value, sizeof(value), &size);
      return api_.succeeds(status) ? GraphSize{value} : GraphSize();
    }
    if (find_attribute(concat({param.name, kLiteralSuffix})) != nullptr) return {};
    return {omitted_argument(param).integer};
  }

  /// The runtime takes sizes of one name to be equal, also in a model that it saved earlier.
  static std::string unused_name() {
    static std::atomic<int64_t> last = std::chrono::system_clock::now().time_since_epoch().count();
    return concat({"opwright_", ++last});
  }

  void set_output(size_t output, opwright_dtype dtype, Extents shape) const {
    std::vector<int64_t> values(shape.size());
    std::vector<std::string> names(shape.size());
    std::vector<const char*> name_pointers(shape.size());
    for (size_t d = 0; d < shape.size(); ++d) {
      const GraphSize size = graph_.decode(shape[d]);
      values[d] = size.value.value_or(-1);
      // Without a name, the runtime would take the -1 for the size.
      if (!size.value) names[d] = *size.name != '\0' ? size.name : unused_name();
      name_pointers[d] = names[d].c_str();
    }
    OrtTensorTypeAndShapeInfo* info = nullptr;
    api_.check(api_.CreateTensorTypeAndShapeInfo(&info));
    const Owned<OrtTensorTypeAndShapeInfo> owned(info, api_.ReleaseTensorTypeAndShapeInfo);
    api_.check(api_.SetTensorElementType(info, kElementTypes.to_host(dtype)));
    api_.check(api_.SetDimensions(info, values.data(), values.size()));
    api_.check(api_.SetSymbolicDimensions(info, name_pointers.data(), name_pointers.size()));
    api_.check(api_.ShapeInferContext_SetOutputTypeShape(node_, output, info));
  }

  const Api& api_;
  const Op& op_;
  const OrtShapeInferContext* node_;
  NodeLayout layout_;
  GraphSizes graph_;
  std::vector<std::vector<int64_t>> shapes_;  // By argument, in the codes of graph_.
};

}  // namespace ort
OPWRIGHT_END_DETAIL
