// Collects an op's kernels, and checks each against the definition.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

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
    const bool is_result = (param.flags & OPWRIGHT_PARAM_RESULT) != 0;
    std::string& list = is_result && !with_views ? results : arguments;
    append_item(list, {type_text(type_of(param))});
    if (!with_views || param.kind != OPWRIGHT_KIND_TENSOR) continue;
    const bool mutated = (param.flags & OPWRIGHT_PARAM_MUTATED) != 0;
    Symbols symbols;
    append(list, {is_result ? " Out"
                  : mutated ? " InOut"
                            : " In",
                  symbols.text(symbols.read_shape(view(param.shape)))});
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

inline void add_kernel(Op& op, const opwright_option& option) {
  const Kernel kernel{view(option.key), &option};
  check_signature(op, kernel);
  check_dtypes_are_known(kernel);
  for (const Kernel& other : op.kernels) {
    if (!op.take_same_inputs(kernel, other)) continue;
    if (kernel.device != other.device || kernel.is_body() != other.is_body()) continue;
    if (other.option->data == option.data && other.option->function == option.function) return;
    if (kernel.portable() != nullptr && other.portable() != nullptr &&
        kernel.element_type() != other.element_type() &&
        kernel.element_type() != OPWRIGHT_NO_DTYPE && other.element_type() != OPWRIGHT_NO_DTYPE) {
      fail({"its inputs do not tell T = ", dtype_info(other.element_type()).name, " from T = ",
            dtype_info(kernel.element_type()).name, ". Use T in an input that is not optional"});
    }
    // Two files that name one backward each bring an instance of it.
    if (kernel.is_body()) return;
    fail({"it has two kernels for ", kernel.device});
  }
  for (const Kernel& other : op.kernels) {
    if (op.take_same_inputs(kernel, other)) check_result_dtypes(op, kernel, other);
  }
  op.kernels.push_back(kernel);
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

inline void read_kernels(Op& op, const Options& options) {
  for (const auto kind : {OPWRIGHT_OPTION_KERNEL, OPWRIGHT_OPTION_BODY}) {
    for (const opwright_option* option : options) {
      if (option->kind != kind) continue;
      if (option->data != nullptr) {
        add_kernel(op, *option);
      } else {
        require_dtypes(options, *option);
      }
    }
  }
}

OPWRIGHT_END_DETAIL
