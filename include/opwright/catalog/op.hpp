// The checked description of an op. Hosts read it, and it never changes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/abi.h>
#include <opwright/base/text.hpp>
#include <opwright/catalog/value.hpp>
#include <opwright/shape/symbols.hpp>
#include <opwright/signature/erase.hpp>
#include <opwright/types/device.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An argument or a result.
struct Param {
  std::string name;
  TypeCode type;
  size_t index = 0;     // Among the arguments, or among the results.
  size_t position = 0;  // In the C++ signature, which has both. kNone for an added argument.
  Shape shape;          // For a view of a portable op.
  bool differentiable = true;
  bool has_alias_mark = false;  // In a written schema, as in `Tensor(a)` or `Tensor!`.

  // Of an argument.
  std::optional<Value> default_value;
  bool keyword_only = false;
  bool mutated = false;
  bool strided = false;  // For ATen kernels. A portable one says so in its own signature.
  bool declared_read_only = false;
  bool stays_on_cpu = false;
  bool broadcasts = false;
  bool is_seed = false;      // Of a Random.
  bool is_discrete = false;  // A formula's bools or integers, which its derivatives pass over.

  // Of a result.
  bool hidden = false;         // Saved-only, or the count of a trim.
  size_t same_as = kNone;      // The mutated argument that it is.
  size_t may_be = kNone;       // The optional mutated argument that it is, if that is given.
  size_t cut_to = kNone;       // The result that counts its valid rows.
  size_t sizes_like = kNone;   // The argument whose sizes it has.
  size_t layout_like = kNone;  // The argument whose layout it has.
  size_t needed_by = kNone;    // The boolean argument that says whether it is computed.
  std::string_view fake_dtype;

  bool is_tensor_list() const { return type.holds_tensors() && type.is_list(); }
  /// The argument that a result is, always or if that is given.
  size_t returned_argument() const { return same_as != kNone ? same_as : may_be; }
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
    return static_cast<opwright_dtype>(portable()->dtypes[view.position]);
  }
  void* closure() const {
    return OPWRIGHT_HAS_FIELD(portable(), opwright_kernel, closure) ? portable()->closure : nullptr;
  }
  bool has(opwright_kernel_trait trait) const {
    // Of a kernel that cannot be asked, the worst is assumed.
    if (!OPWRIGHT_HAS_FIELD(portable(), opwright_kernel, traits)) {
      return trait == OPWRIGHT_KERNEL_UNORDERED;
    }
    return portable()->traits != nullptr && (portable()->traits() & trait) != 0;
  }
  bool has(const Param& view, opwright_param_flag flag) const {
    return (param_at(*option->signature, view.position).flags & flag) != 0;
  }
};

/// Where a parameter of a derivative gets its value from.
struct Source {
  enum class Kind : uint8_t {
    value,  // An argument or a result.
    flow,   // Its gradient or tangent. If none flows, zeros stand in.
    size,
    shape,
    dtype,  // With no tensor there, the default of the rule's `out_dtype`, or else None.
    need,   // Whether the gradient of the argument is needed. A tangent always is.
    none,   // The parameter is left out.
  };

  Kind kind = Kind::none;
  bool is_of_result = false;
  size_t index = kNone;      // Among the results or the arguments.
  int64_t dimension = 0;     // For a size: -1 is the last.
  size_t cut_to = kNone;     // The result that counts the rows which the derivative gets.
  bool is_optional = false;  // For a flow: it is left out rather than zeros.

  bool is_whole() const { return kind == Kind::value || kind == Kind::flow; }
};

/// For a warning that any thread may give.
class Once {
 public:
  /// True the first time.
  bool claim() const { return !exchange_shared(claimed_, true); }

 private:
  mutable bool claimed_ = false;  // No std::atomic, so that an Op can move.
};

struct Op;

/// Another op, bound to this one. With its sources, it is the recipe that every host follows.
struct Derivative {
  std::string name;                              // With its namespace. Empty if there is none.
  std::vector<const opwright_option*> bindings;  // One per `bind`.
  const Op* rule = nullptr;
  std::vector<Source> inputs;   // One per argument of that op.
  std::vector<size_t> outputs;  // Per result of it: the argument (backward) or result (jvp).

  bool exists() const { return !name.empty(); }

  /// Whether it takes the gradient of this result, or the tangent of this argument.
  bool takes_flow(size_t index) const {
    for (const Source& source : inputs) {
      if (source.kind == Source::Kind::flow && source.index == index) return true;
    }
    return false;
  }

  bool takes_result(size_t index) const {
    for (const Source& source : inputs) {
      if (source.kind == Source::Kind::value && source.is_of_result && source.index == index) {
        return true;
      }
    }
    return false;
  }

  /// Whether it has a result for this argument (backward) or result (jvp).
  bool gives(size_t index) const {
    for (const size_t output : outputs) {
      if (output == index) return true;
    }
    return false;
  }
};

/// All that is known about one op. It belongs to no host.
struct Op {
  enum class Mode : uint8_t { kernels, any_device, composite };
  /// Whether it is a formula, or a derivative that was made from one.
  enum class Formula : uint8_t { no, written, backward, jvp };

  std::string name;      // As in "demo::add".
  std::string overload;  // Empty for the default one.
  std::string place;     // "file:line"
  std::string_view doc;
  const opwright_signature* signature = nullptr;
  const opwright_registry* registry = nullptr;  // Of its library.

  std::vector<Param> arguments;
  std::vector<Param> results;
  Symbols symbols;
  size_t out_dtype = kNone;      // The argument that chooses a type variable which no input fixes,
  size_t chosen_result = kNone;  // and the first result that has that variable.
  size_t first_list = kNone;     // The argument that gives a portable op's lists their length.

  Mode mode = Mode::kernels;
  Formula formula = Formula::no;
  bool is_rowwise = false;
  std::vector<Kernel> kernels;  // Replacements come before bodies. A fake has kFakeDevice.
  const opwright_option* metal = nullptr;  // A shader as the MPS kernel.
  bool side_effects = false;
  bool cpu_fallback = false;
  bool as_is = false;
  bool is_derivative = false;  // Of another op. This is kept up to date only if `as_is`.
  bool casts_back = false;
  bool is_debug = false;
  bool uses_hip = false;
  std::string_view autocast;  // An Autocast by name, or empty.
  std::vector<std::string_view> tags;

  std::string written_schema;                      // If the definition gave one.
  const opwright_option* python_module = nullptr;  // Where its fake is.
  Derivative backward;
  Derivative jvp;
  std::string vmap;  // The op to call instead, or empty.
  const Op* vmap_rule = nullptr;

  Once copy_warning;

  bool portable() const { return signature->portable != 0; }

  /// Whether its inputs broadcast, and its results have their layout.
  bool is_formula() const { return formula != Formula::no; }
  bool is_derived() const { return is_formula() && formula != Formula::written; }

  /// Whether it is a tensor of a rowwise formula that lacks the last dimension.
  bool is_per_row(const Param& param) const {
    return is_rowwise && param.type.holds_tensors() && param.shape.dimensions.empty();
  }

  /// As in "demo::add.out".
  std::string full_name() const { return concat({name, overload.empty() ? "" : ".", overload}); }

  /// The argument or result that a source is about.
  const Param& param_of(const Source& source) const {
    return (source.is_of_result ? results : arguments)[source.index];
  }

  bool mutates() const { return any_argument(&Param::mutated); }
  bool has_derivative() const { return backward.exists() || jvp.exists(); }
  bool broadcasts() const { return any_argument(&Param::broadcasts); }

  /// Whether it takes a Random.
  bool draws() const { return any_argument(&Param::is_seed); }

  bool any_argument(bool Param::* is) const {
    for (const Param& argument : arguments) {
      if (argument.*is) return true;
    }
    return false;
  }

  /// Whether the strides of a result depend on those of the inputs.
  bool follows_layout(const Param& result) const {
    return is_formula() || result.layout_like != kNone;
  }

  bool follows_layout() const {
    for (const Param& result : results) {
      if (follows_layout(result)) return true;
    }
    return false;
  }

  /// Whether `like` or a formula gives the sizes of its results.
  bool has_fake_rules() const {
    for (const Param& result : results) {
      if (result.sizes_like != kNone) return true;
    }
    return false;
  }

  /// Whether `.fake()` gave it one.
  bool has_stated_fake() const { return has_fake_rules() || function_for(kFakeDevice) != nullptr; }

  /// Whether its results can be known without running a kernel.
  bool has_fake() const {
    bool only_mutates = !as_is;
    for (const Param& result : results) {
      // A compiler would take the fake's number for the real one.
      if (!result.type.holds_tensors()) return false;
      only_mutates = only_mutates && result.same_as != kNone;
    }
    return !side_effects &&
           (only_mutates || has_stated_fake() || portable() || mode != Mode::kernels);
  }

  /// The ATen function that is set for a device, or null.
  const Kernel* function_for(std::string_view device) const {
    for (const Kernel& kernel : kernels) {
      if (kernel.portable() == nullptr && kernel.device == device) return &kernel;
    }
    return nullptr;
  }

  /// Whether some call would fit both kernels, if it leaves out its optional tensors.
  bool share_a_call(const Kernel& a, const Kernel& b) const { return agree(a, b, false); }

  /// Whether no call could tell the two kernels apart.
  bool take_same_inputs(const Kernel& a, const Kernel& b) const { return agree(a, b, true); }

  bool agree(const Kernel& a, const Kernel& b, bool on_optionals) const {
    if (a.portable() == nullptr || b.portable() == nullptr) return true;
    for (const Param& argument : arguments) {
      if (!argument.type.holds_tensors() || (argument.type.is_optional() && !on_optionals))
        continue;
      if (a.dtype(argument) != b.dtype(argument)) return false;
    }
    return chosen_result == kNone ||
           a.dtype(results[chosen_result]) == b.dtype(results[chosen_result]);
  }

  /// The function that an ATen op was defined from.
  const Kernel& body() const { return kernels.back(); }
};

/// The engine's errors do not name the op. A host adds that where the call leaves it.
inline std::string named_error(const Op& op, std::string_view message) {
  return concat({op.full_name(), ": ", valid_text(message)});
}

/// The index of the parameter called `name`, or kNone.
inline size_t find_param(const std::vector<Param>& params, std::string_view name) {
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i].name == name) return i;
  }
  return kNone;
}

inline std::string names_of(const std::vector<Param>& params) {
  std::string names;
  for (const Param& param : params) append_item(names, {param.name});
  return concat({"(", names, ")"});
}

OPWRIGHT_END_DETAIL
