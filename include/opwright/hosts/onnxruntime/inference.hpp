// Gives the runtime the shapes of a node's outputs, from the shape text.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opwright/hosts/onnxruntime/api.hpp>
#include <opwright/hosts/onnxruntime/layout.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {
namespace ort {

/// A size in a graph: a number, a name, or neither.
struct GraphSize {
  GraphSize() = default;
  explicit GraphSize(int64_t size) : value(size) {}

  std::optional<int64_t> value;
  const char* name = "";
};

}  // namespace ort

/// What is unknown is assumed to fit, since each run checks it.
template <>
struct Arithmetic<ort::GraphSize> {
  using Size = ort::GraphSize;

  static bool equal(Size a, Size b) { return !a.value || !b.value || a.value == b.value; }
  static bool non_negative(Size size) { return size.value.value_or(0) >= 0; }
  static std::string text(Size size) { return size.value ? concat({*size.value}) : size.name; }
  static Size apply(char operation, Size a, Size b) {
    if (!a.value || !b.value) return {};
    return Size(Arithmetic<int64_t>::apply(operation, *a.value, *b.value));
  }
};

namespace ort {

class Inference {
 public:
  OPWRIGHT_COLD Inference(const Api& api, const Op& op, const OrtShapeInferContext* node)
      : api_(api),
        op_(op),
        node_(node),
        layout_(op),
        shapes_(op.arguments.size()),
        dtypes_(op.arguments.size(), GivenDType::absent()),
        extents_(op.arguments.size(), Extents<GraphSize>::absent()) {}

  /// Throws if the shapes do not fit, or are not known well enough.
  OPWRIGHT_COLD void operator()() {
    for (size_t input = 0; input < layout_.inputs.size(); ++input) read_input(input);
    // The runtime asks only an op's first kernel, whatever the node's types.
    const Kernel& kernel = select_kernel(op_, {}, dtypes_.data());
    const Sizes<GraphSize> sizes(op_, extents_.data());
    for (size_t output = 0; output < layout_.outputs.size(); ++output) {
      const Param& param = *layout_.outputs[output];
      // An optional output may be missing from the node, and the runtime does not say.
      if (param.type.is_optional()) continue;
      std::vector<GraphSize> shape(sizes.rank(param));
      sizes.fill(param, shape.data());
      if (param.cut_to != kNone) shape[0] = {};
      set_output(output, kernel.dtype(param), shape);
    }
  }

 private:
  OPWRIGHT_COLD void read_input(size_t input) {
    const size_t index = layout_.inputs[input];
    const Param& param = op_.arguments[index];
    size_t count = 0;
    OrtTensorTypeAndShapeInfo* info = nullptr;
    int element_type = kAnyType;
    api_.check(api_.ShapeInferContext_GetInputCount(node_, &count));
    if (input < count) {
      api_.check(api_.ShapeInferContext_GetInputTypeShape(node_, input, &info));
      api_.check(api_.GetTensorElementType(info, &element_type));
    }
    const bool given = element_type != kAnyType;
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
      shapes_[index] = {given ? GraphSize() : read_integer(param)};
    } else if (given && param.type.holds_tensors()) {
      dtypes_[index] = GivenDType::of(dtype_of(element_type));
      shapes_[index] = read_shape(info);
      // The runtime reports an unknown rank as 0.
      if (param.shape.batched && shapes_[index].empty()) fail({param.name, " may have any rank"});
    } else {
      if (param.type.is(OPWRIGHT_KIND_TENSOR)) fail({param.name, " is missing"});
      return;
    }
    extents_[index] = {shapes_[index].data(), shapes_[index].size()};
  }

  OPWRIGHT_COLD std::vector<GraphSize> read_shape(const OrtTensorTypeAndShapeInfo* info) const {
    size_t rank = 0;
    api_.check(api_.GetDimensionsCount(info, &rank));
    std::vector<int64_t> values(rank);
    std::vector<const char*> names(rank, "");
    api_.check(api_.GetDimensions(info, values.data(), rank));
    api_.check(api_.GetSymbolicDimensions(info, names.data(), rank));
    std::vector<GraphSize> shape(rank);
    for (size_t d = 0; d < rank; ++d) {
      if (values[d] >= 0) shape[d].value = values[d];
      shape[d].name = names[d];
    }
    return shape;
  }

  OPWRIGHT_COLD const OrtOpAttr* find_attribute(const std::string& name) const {
    const OrtOpAttr* attribute = nullptr;
    api_.succeeds(api_.ShapeInferContext_GetAttribute(node_, name.c_str(), &attribute));
    return attribute;
  }

  OPWRIGHT_COLD GraphSize read_integer(const Param& param) const {
    if (const OrtOpAttr* attribute = find_attribute(param.name)) {
      int64_t value = 0;
      size_t size = 0;
      OrtStatus* status =
          api_.ReadOpAttr(attribute, kIntegerAttribute, &value, sizeof(value), &size);
      return api_.succeeds(status) ? GraphSize(value) : GraphSize();
    }
    if (find_attribute(concat({param.name, kLiteralSuffix})) != nullptr) return {};
    return GraphSize(omitted_argument(param).integer);
  }

  /// The runtime takes sizes of one name to be equal, also in a model that it saved earlier.
  OPWRIGHT_COLD static std::string unused_name() {
    static std::atomic<int64_t> last = std::chrono::system_clock::now().time_since_epoch().count();
    return concat({"opwright_", ++last});
  }

  OPWRIGHT_COLD void set_output(size_t output, opwright_dtype dtype,
                                const std::vector<GraphSize>& shape) const {
    std::vector<int64_t> values(shape.size());
    std::vector<std::string> names(shape.size());
    std::vector<const char*> name_pointers(shape.size());
    for (size_t d = 0; d < shape.size(); ++d) {
      values[d] = shape[d].value.value_or(-1);
      // Without a name, the runtime would take the -1 for the size.
      if (!shape[d].value) names[d] = *shape[d].name != '\0' ? shape[d].name : unused_name();
      name_pointers[d] = names[d].c_str();
    }
    OrtTensorTypeAndShapeInfo* info = nullptr;
    api_.check(api_.CreateTensorTypeAndShapeInfo(&info));
    const Owned<OrtTensorTypeAndShapeInfo> owned(info, api_.ReleaseTensorTypeAndShapeInfo);
    api_.check(api_.SetTensorElementType(info, kElementTypes[dtype]));
    api_.check(api_.SetDimensions(info, values.data(), values.size()));
    api_.check(api_.SetSymbolicDimensions(info, name_pointers.data(), name_pointers.size()));
    api_.check(api_.ShapeInferContext_SetOutputTypeShape(node_, output, info));
  }

  const Api& api_;
  const Op& op_;
  const OrtShapeInferContext* node_;
  NodeLayout layout_;
  // One of each per argument.
  std::vector<std::vector<GraphSize>> shapes_;
  std::vector<GivenDType> dtypes_;
  std::vector<Extents<GraphSize>> extents_;
};

}  // namespace ort
}  // namespace detail
OPWRIGHT_END_NAMESPACE
