// How an op appears as an ONNX node. Stored models rely on this, so it may only be extended.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/attribute.hpp>
#include <opwright/call/select.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The version of the convention, and so of the opset of every domain.
inline constexpr int kOpsetVersion = 1;

/// Set on a node that needs a later convention: the runtime does not tell an op the model's opset.
inline constexpr const char* kVersionAttribute = "opwright.version";

/// On an exported node with lists: how many inputs stand before them.
inline constexpr const char* kSinglesAttribute = "opwright.single_inputs";

/// Among the inputs and among the outputs, lists come last, each with all its tensors in a row.
struct NodeLayout {
  explicit NodeLayout(const Op& op) {
    for (const bool lists : {false, true}) {
      single_inputs = inputs.size();
      single_outputs = outputs.size();
      for (const Param* each : in_written_order(op)) {
        const Param& argument = *each;
        const bool is_input = argument.type.holds_tensors() || is_numeric(argument.type);
        if (is_input && argument.is_tensor_list() == lists) inputs.push_back(argument.index);
      }
      for (const Param& result : op.results) {
        if (!result.hidden && result.is_tensor_list() == lists) outputs.push_back(&result);
      }
      for (const Param& argument : op.arguments) {
        if (argument.mutated && argument.is_tensor_list() == lists) outputs.push_back(&argument);
      }
    }
  }

  /// The length of the lists of a node with `count` inputs. Throws if they cannot be alike.
  size_t list_length(size_t count) const {
    const size_t lists = inputs.size() - single_inputs;
    if (lists == 0 || count <= single_inputs) return 0;
    if ((count - single_inputs) % lists == 0) return (count - single_inputs) / lists;
    fail({"the node has ", count, " inputs, but needs ", single_inputs, " and then ", lists,
          " lists of one length"});
  }

  /// Which input a tensor or number is, or kNone.
  size_t input_of(Slot slot, size_t length) const {
    const auto found = std::ranges::find(inputs, slot.param.index);
    if (found == inputs.end()) return kNone;
    return place(static_cast<size_t>(found - inputs.begin()), single_inputs, slot, length);
  }

  /// Which output a tensor is.
  size_t output_of(Slot slot, size_t length) const {
    const auto found = std::ranges::find(outputs, &slot.param);
    return place(static_cast<size_t>(found - outputs.begin()), single_outputs, slot, length);
  }

  std::vector<size_t> inputs;         // The argument that each is.
  std::vector<const Param*> outputs;  // Visible results, then the new values of mutated arguments.
  size_t single_inputs = 0;           // Those that are no lists.
  size_t single_outputs = 0;

 private:
  /// Here a seed keeps its place, so that a further parameter of the kernel does not move it.
  static std::vector<const Param*> in_written_order(const Op& op) {
    std::vector<const Param*> arguments(op.arguments.size());
    for (const Param& argument : op.arguments) arguments[argument.index] = &argument;
    std::ranges::sort(arguments, {},
                      [](const Param* p) { return std::pair(p->position, p->index); });
    return arguments;
  }

  static size_t place(size_t entry, size_t singles, Slot slot, size_t length) {
    return slot.item == kNone ? entry : singles + (entry - singles) * length + slot.item;
  }
};

/// Whether the types of a node's single inputs are enough to choose its kernel.
inline bool has_fixed_types(const Op& op) {
  return op.first_list == kNone && op.out_dtype == kNone;
}

inline std::string namespace_of(const Op& op) { return op.name.substr(0, op.name.find(':')); }

/// As in "add" or "add.out".
inline std::string op_type_of(const Op& op) { return op.full_name().substr(op.name.find(':') + 2); }

/// Whether a node can run the op.
inline bool fits_a_node(const Op& op) { return op.portable() && !NodeLayout(op).outputs.empty(); }

/// Says why none can.
[[noreturn]] inline void refuse_node(const Op& op) {
  require_portable(op);
  if (!fits_a_node(op)) fail({"it has no result, and an ONNX node needs one"});
  fail({"it needs complex64 or complex128 tensors, which ONNX Runtime does not have"});
}

OPWRIGHT_END_DETAIL
