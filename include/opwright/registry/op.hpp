// The checked description of an op. Hosts read it, and it never changes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <opwright/base/abi.h>
#include <opwright/base/sequence.hpp>
#include <opwright/shape/contract.hpp>
#include <opwright/signature/erase.hpp>
#include <opwright/signature/value.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// An argument or a result.
struct Param {
  std::string name;
  TypeCode type;
  size_t slot = 0;  // Its position in the C++ signature.
  Shape shape;      // For a view of a portable op.
  bool differentiable = true;

  // Of an argument.
  std::optional<Value> default_value;
  bool keyword_only = false;
  bool mutated = false;
  bool strided = false;  // For ATen kernels. A portable one says so in its own signature.

  // Of a result.
  bool hidden = false;       // Saved-only, or the count of a trim.
  size_t same_as = kNone;    // The mutated argument that it is.
  size_t cut_to = kNone;     // The result that counts its valid rows.
  size_t fake_like = kNone;  // The argument whose sizes it has.
  std::string_view fake_dtype;
};

/// A function that runs an op on one device.
struct Kernel {
  std::string_view device;  // The name of a PyTorch dispatch key, such as "CPU".
  const opwright_option* option;

  bool is_body() const { return option->kind == OPWRIGHT_OPTION_BODY; }

  /// Null for an ATen function.
  const opwright_kernel* portable() const {
    if (option->signature == nullptr || option->signature->portable == 0) return nullptr;
    return static_cast<const opwright_kernel*>(option->data);
  }

  // These are for portable kernels.
  opwright_dtype element_type() const {
    return static_cast<opwright_dtype>(portable()->element_type);
  }
  opwright_dtype dtype(const Param& view) const {
    return static_cast<opwright_dtype>(portable()->dtypes[view.slot]);
  }
  bool has(const Param& view, opwright_param_flag flag) const {
    return (param_at(*option->signature, view.slot).flags & flag) != 0;
  }
};

/// Where a parameter of a derivative gets its value from.
struct Source {
  enum class Kind : uint8_t { argument, result, gradient, tangent, argument_size, result_size };
  Kind kind;
  size_t index;         // Of a result for `result`, `gradient` and `result_size`, else an argument.
  size_t from_end = 0;  // For a size: 1 is the last dimension.
};

struct Op;

/// Another op, bound to this one.
struct Derivative {
  std::string name;  // With its namespace. Empty if there is none.
  const Op* rule = nullptr;
  Sequence<Source> inputs;   // One per argument of that op.
  Sequence<size_t> outputs;  // Per result of it: the argument (backward) or result (jvp).

  bool exists() const { return !name.empty(); }
};

struct Op {
  enum class Mode : uint8_t { kernels, any_device, composite };

  std::string name;      // As in "demo::add".
  std::string overload;  // Empty for the default one.
  std::string place;     // "file:line"
  std::string_view doc;
  const opwright_signature* signature = nullptr;

  Sequence<Param> arguments;
  Sequence<Param> results;
  Symbols symbols;

  Mode mode = Mode::kernels;
  Sequence<Kernel> kernels;  // Replacements come before bodies. A fake has the device "Meta".
  const opwright_option* metal = nullptr;  // A shader as the MPS kernel.
  bool side_effects = false;
  bool cpu_fallback = false;
  std::string_view autocast;  // An Autocast by name, or empty.
  Sequence<std::string_view> tags;

  std::string_view written_schema;  // If the definition gave one.
  Derivative backward;
  Derivative jvp;
  std::string vmap;  // The op to call instead, or empty.
  const Op* vmap_rule = nullptr;

  bool portable() const { return signature->portable != 0; }

  /// As in "demo::add.out".
  OPWRIGHT_COLD std::string full_name() const {
    return concat({name, overload.empty() ? "" : ".", overload});
  }

  bool mutates() const {
    for (const Param& argument : arguments) {
      if (argument.mutated) return true;
    }
    return false;
  }

  /// Whether every tensor that the op writes has `...`. If every batched input has it too, a batch
  /// can join `...` and run as one call, and a shard can run alone.
  OPWRIGHT_COLD bool slices_are_independent() const {
    for (const Param& result : results) {
      if (!result.shape.batched) return false;
    }
    for (const Param& argument : arguments) {
      if (argument.mutated && !argument.shape.batched) return false;
    }
    return portable() && !side_effects;
  }
};

/// The index of the parameter called `name`, or kNone.
OPWRIGHT_COLD inline size_t find_param(const Sequence<Param>& params, std::string_view name) {
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i].name == name) return i;
  }
  return kNone;
}

OPWRIGHT_COLD inline std::string names_of(const Sequence<Param>& params) {
  std::string names;
  for (const Param& param : params) append_item(names, {param.name});
  return concat({"(", names, ")"});
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
