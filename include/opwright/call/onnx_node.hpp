// How an op appears as an ONNX node. Stored models rely on this, so it may only be extended.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <opwright/call/attribute.hpp>
#include <opwright/call/select.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The version of the convention, and so of the opset of every domain.
inline constexpr int kOpsetVersion = 1;

/// Set on a node that needs a later convention: the runtime does not tell an op the model's opset.
inline constexpr const char* kVersionAttribute = "opwright.version";

struct NodeLayout {
  explicit NodeLayout(const Op& op) {
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      const TypeCode type = op.arguments[i].type;
      if (type.holds_tensors() || is_numeric(type)) inputs.push_back(i);
    }
    for (const Param& result : op.results) {
      if (!result.hidden) outputs.push_back(&result);
    }
    for (const Param& argument : op.arguments) {
      if (argument.mutated) outputs.push_back(&argument);
    }
  }

  std::vector<size_t> inputs;         // The argument that each is.
  std::vector<const Param*> outputs;  // Visible results, then the new values of mutated arguments.
};

inline std::string namespace_of(const Op& op) { return op.name.substr(0, op.name.find(':')); }

/// As in "add" or "add.out".
inline std::string op_type_of(const Op& op) { return op.full_name().substr(op.name.find(':') + 2); }

/// Whether a node can run the op.
inline bool fits_a_node(const Op& op) { return op.portable() && !NodeLayout(op).outputs.empty(); }

/// Says why none can.
[[noreturn]] inline void refuse_node(const Op& op) {
  require_portable(op);
  fail({"it has no result, and an ONNX node needs one"});
}

OPWRIGHT_END_DETAIL
