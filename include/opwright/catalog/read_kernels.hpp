// Collects an op's kernels, and checks each against the definition.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/op.hpp>
#include <opwright/catalog/read_params.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The types of a signature as one text, so that comparing and reporting agree.
inline std::string types_text(const opwright_signature& signature, bool with_views) {
  std::string arguments;
  std::string results;
  for (size_t position = 0; position < signature.param_count; ++position) {
    const opwright_param& param = param_at(signature, position);
    const auto has = [&](opwright_param_flag flag) { return (param.flags & flag) != 0; };
    const bool is_result = has(OPWRIGHT_PARAM_RESULT);
    std::string& list = is_result && !with_views ? results : arguments;
    append_item(list, {type_text(type_of(param))});
    if (!with_views || param.kind != OPWRIGHT_KIND_TENSOR) continue;
    const bool mutated = has(OPWRIGHT_PARAM_MUTATED);
    Symbols symbols;
    append(list, {is_result ? " Out"
                  : mutated ? " InOut"
                            : " In",
                  symbols.text(symbols.read_shape(view(param.shape)))});
    // These are part of the op's contract. Whether an input is strided is up to each kernel.
    if (has(OPWRIGHT_PARAM_BROADCAST)) list += " broadcast";
    if (has(OPWRIGHT_PARAM_STRIDED) && is_result) list += " strided";
    if (has(OPWRIGHT_PARAM_SEED)) list += " Random";
  }
  return with_views ? concat({"(", arguments, ")"})
                    : concat({"(", arguments, ") -> (", results, ")"});
}

inline void check_signature(const Op& op, const Kernel& kernel) {
  const opwright_signature* signature = kernel.option->signature;
  if (signature == nullptr || signature == op.signature) return;
  const bool portable = signature->portable != 0;
  if (portable && !op.portable()) {
    fail({"its ", kernel.device, " kernel is portable, so the op must be defined from one too"});
  }
  const std::string expected = types_text(*op.signature, portable);
  const std::string found = types_text(*signature, portable);
  if (found != expected) {
    fail({"its ", kernel.device == kFakeDevice ? "fake" : concat({kernel.device, " kernel"}),
          " has another signature\n  expected  ", expected, "\n  got       ", found});
  }
  for (size_t position = 0; portable == op.portable() && position < signature->param_count;
       ++position) {
    refuse_swap(*op.signature, position, view(param_at(*signature, position).name));
  }
}

/// One fake serves all devices, so kernels for the same inputs must give the same results.
inline void check_result_dtypes(const Op& op, const Kernel& a, const Kernel& b) {
  if (a.portable() == nullptr || b.portable() == nullptr) return;
  for (const Param& result : op.results) {
    if (a.dtype(result) == b.dtype(result)) continue;
    fail({"for the same inputs, one of its kernels makes ", result.name, " ",
          dtype_info(a.dtype(result)).name, " and another ", dtype_info(b.dtype(result)).name});
  }
}

inline void check_dtypes_are_known(const Kernel& kernel) {
  if (kernel.portable() == nullptr) return;
  const auto is_known = [](uint32_t code) { return dtype_info(code).code == code; };
  bool known = is_known(kernel.portable()->element_type);
  for (size_t position = 0; position < kernel.option->signature->param_count; ++position) {
    known = known && is_known(kernel.portable()->dtypes[position]);
  }
  if (!known) fail({"it needs a newer release of opwright"});
}

inline void add_kernel(Op& op, const Kernel& kernel) {
  const opwright_option& option = *kernel.option;
  check_signature(op, kernel);
  check_dtypes_are_known(kernel);
  for (const Kernel& other : op.kernels) {
    if (!op.take_same_inputs(kernel, other)) continue;
    if (kernel.device != other.device || kernel.is_body() != other.is_body()) continue;
    if (other.option->data == option.data && other.option->function == option.function) return;
    check_result_dtypes(op, kernel, other);
    // Two files that name one backward each bring an instance of it.
    if (kernel.is_body()) return;
    fail({"it has two kernels for ", kernel.device});
  }
  for (const Kernel& other : op.kernels) {
    if (op.share_a_call(kernel, other)) check_result_dtypes(op, kernel, other);
  }
  op.kernels.push_back(kernel);
}

/// Adds a kernel for its own device, or a body for each that `.runs_on` names.
inline void add_kernels(Op& op, const opwright_option& function, const Options& options) {
  bool is_placed = false;
  for (const opwright_option* option : options) {
    if (option->kind != OPWRIGHT_OPTION_RUNS_ON || function.kind != OPWRIGHT_OPTION_BODY) continue;
    add_kernel(op, {view(option->key), &function});
    is_placed = true;
  }
  if (!is_placed) add_kernel(op, {view(function.key), &function});
}

inline void require_dtypes(const Options& options, const opwright_option& untyped) {
  for (const opwright_option* option : options) {
    if (option->signature == untyped.signature && option->data != nullptr) return;
    const bool same_body = option->kind == OPWRIGHT_OPTION_BODY && option->kind == untyped.kind;
    if (same_body && option->data != nullptr) return;
  }
  fail({untyped.signature->name,
        " uses T. List its types in the same statement, as in "
        ".dtypes<float, double>()"});
}

/// The first result that has a type variable which no input fixes, or kNone.
inline size_t find_chosen_result(const Op& op, const Options& options) {
  size_t found = kNone;
  for (const opwright_option* option : options) {
    if (option->kind != OPWRIGHT_OPTION_OUT_DTYPE) continue;
    for (const Param& result : op.results) {
      if (concat({result.position}) != view(option->key)) continue;
      if (found != kNone && found != result.index) {
        fail({"no input fixes the types of ", op.results[found].name, " and of ", result.name,
              ", and out_dtype can choose only one"});
      }
      found = result.index;
    }
  }
  // A plain OPWRIGHT_KERNEL needs the argument only if it has more than one such type.
  std::vector<Kernel> bodies;
  for (const opwright_option* option : options) {
    const Kernel body{view(option->key), option};
    if (found != kNone || !body.is_body() || body.portable() == nullptr) continue;
    for (const Kernel& other : bodies) {
      if (other.option->signature != option->signature || !op.share_a_call(body, other)) continue;
      for (const Param& result : op.results) {
        if (body.dtype(result) != other.dtype(result)) return result.index;
      }
    }
    bodies.push_back(body);
  }
  return found;
}

/// Its default is the first type that the definition lists.
inline void add_out_dtype(Op& op) {
  for (const Kernel& kernel : op.kernels) {
    if (op.chosen_result == kNone || op.out_dtype != kNone || !kernel.is_body()) continue;
    const std::string name(dtype_info(kernel.dtype(op.results[op.chosen_result])).name);
    op.out_dtype = add_argument(op, "out_dtype", OPWRIGHT_KIND_DTYPE,
                                {.kind = Value::Kind::constant, .text = name});
  }
}

inline void read_kernels(Op& op, const Options& options) {
  op.chosen_result = find_chosen_result(op, options);
  for (const auto kind : {OPWRIGHT_OPTION_KERNEL, OPWRIGHT_OPTION_BODY}) {
    for (const opwright_option* option : options) {
      if (option->kind != kind) continue;
      if (option->data != nullptr) {
        add_kernels(op, *option, options);
      } else {
        require_dtypes(options, *option);
      }
    }
  }
  add_out_dtype(op);
}

OPWRIGHT_END_DETAIL
