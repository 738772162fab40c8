// Gives the runtime the shapes of a node's outputs, from the shape text.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <string_view>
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
      : api_(api), op_(op), node_(node), layout_(op) {}

  /// Throws if the shapes do not fit, or are not known well enough.
  void run() {
    api_.check(api_.ShapeInferContext_GetInputCount(node_, &input_count_));
    length_ = layout_.list_length(input_count_);
    const Buffer<Operand> operands(op_.arguments.size(),
                                   [&](size_t i) { return read(op_.arguments[i]); });
    // The runtime asks only an op's first kernel, whatever the node's types.
    const Plan plan(op_, operands, kAnyDevice, &graph_);
    for (const Param* param : layout_.outputs) {
      // An optional output may be missing from the node, and the runtime does not say.
      if (param->type.is_optional()) continue;
      plan.for_each_tensor(*param, [&](Slot slot) {
        auto sizes = plan.sizes_of(slot);
        if (param->cut_to != kNone) sizes[0] = graph_.encode({});
        set_output(layout_.output_of(slot, length_), plan.dtype_of(*param), sizes);
      });
    }
  }

 private:
  Operand read(const Param& param) {
    if (param.index == op_.out_dtype) return {param, string_value(read_dtype(param))};
    if (param.is_tensor_list()) {
      return lists_.add(param, length_, [&](size_t k) { return read_input({param, k}).value(); });
    }
    const std::optional<TensorRef> input = read_input({param});
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
      return {param, integer_value(graph_.encode(input ? GraphSize() : read_integer(param)))};
    }
    if (!input || !param.type.holds_tensors()) return {param, opwright_value{}};
    return {param, *input};
  }

  /// Its type, if the node has that input.
  std::optional<TensorRef> read_input(Slot slot) {
    const size_t input = layout_.input_of(slot, length_);
    if (input >= input_count_) return std::nullopt;
    OrtTensorTypeAndShapeInfo* info = nullptr;
    int element_type = kAnyType;
    api_.check(api_.ShapeInferContext_GetInputTypeShape(node_, input, &info));
    api_.check(api_.GetTensorElementType(info, &element_type));
    if (element_type == kAnyType) return std::nullopt;
    const std::vector<int64_t>& sizes = shapes_.emplace_front(read_shape(info));
    // The runtime reports an unknown rank as 0.
    if (sizes.empty() && (slot.param.shape.has_ellipsis || slot.param.broadcasts)) {
      fail({slot.name(), " may have any rank"});
    }
    return TensorRef{.dtype = kElementTypes.from_host(element_type), .sizes = sizes};
  }

  std::string_view read_dtype(const Param& param) const {
    const OrtOpAttr* attribute = find_attribute(param.name);
    if (attribute == nullptr) return param.default_value->text;
    std::array<char, 32> name{};
    size_t size = 0;
    api_.check(api_.ReadOpAttr(attribute, kStringAttribute, name.data(), name.size() - 1, &size));
    return dtype_info(dtype_called(name.data())).name;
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
  size_t input_count_ = 0;
  size_t length_ = 0;  // Of each list.
  TensorLists lists_;
  std::forward_list<std::vector<int64_t>> shapes_;  // In the codes of graph_.
};

}  // namespace ort
OPWRIGHT_END_DETAIL
