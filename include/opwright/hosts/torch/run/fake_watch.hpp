// Holds an ATen op's fake function to its kernel, and to the sizes that it was given.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/operand.hpp>
#include <opwright/hosts/torch/api/function.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether the function can assign to an argument that the op only reads, as in
/// `x = x.contiguous()` on a `Tensor&`.
inline bool can_reassign_input(const Op& op, const Kernel& kernel) {
  return std::ranges::any_of(op.arguments, [&](const Param& param) {
    return !param.mutated && param.type.holds_tensors() &&
           kernel.has(param, OPWRIGHT_PARAM_MUTATED);
  });
}

/// Calls the function, and fills the empty `results` with one value for each result of the op.
/// What it assigns to an input stays its own.
inline void call_function(const Op& op, const Kernel& kernel, IValue* arguments, Results& results) {
  results.resize(op.results.size());
  const auto call = [&] {
    reinterpret_cast<Thunk>(kernel.option->function)(kernel.option->data, arguments,
                                                     results.data());
  };
  if (op.portable() || !can_reassign_input(op, kernel)) return call();
  Stack given(arguments, arguments + op.arguments.size());
  call();
  for (const Param& param : op.arguments) {
    if (!param.mutated) arguments[param.index].swap(given[param.index]);
  }
}

/// As in `float32 [2, 3], int64 []`.
inline std::string tensors_text(const Results& results) {
  std::string items;
  for (const IValue& result : results) {
    for (const at::Tensor& tensor : TensorsIn(result)) {
      if (is_plain(tensor))
        append_item(items, {dtype_name(tensor.scalar_type()), " ", sizes_text(tensor.sizes())});
    }
  }
  return items;
}

/// For the first call, and for the first ones after the op has been traced. A wrong fake does no
/// harm until then.
inline void compare_with_fake(const TorchOp& self, const IValue* arguments,
                              const Results& results) {
  Findings& findings = self.findings;
  --findings.fake_comparisons_due;
  const Kernel* fake = self.op.function_for(kFakeDevice);
  if (fake == nullptr || findings.harnesses > 0) return;
  Results faked;
  try {
    Stack metas(arguments, arguments + self.op.arguments.size());
    self.map_arguments(metas.data(), [](const Param&, const at::Tensor& tensor) {
      return meta_tensor(tensor.sym_sizes(), tensor.scalar_type());
    });
    call_function(self.op, *fake, metas.data(), faked);
  } catch (const std::exception&) {
    return;  // Tracing will show that too.
  }
  if (tensors_text(faked) == tensors_text(results)) return;
  const std::string text =
      concat({"its fake gives ", tensors_text(faked), ", but its kernel ", tensors_text(results)});
  const bool is_news = !findings.fake_is_wrong.exchange(true);
  if (findings.was_traced) {
    findings.fake_comparisons_due = 1;
    fail({text});
  }
  if (is_news) warn_user(named_error(self.op, text + ", so it cannot be traced"));
}

/// Sees a fake turn a symbolic size into a number, which ties a compiled graph to that size.
class SymbolWatch {
 public:
  SymbolWatch(const TorchOp& self, const IValue* arguments) : self_(self) {
    for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
      if (!is_plain(tensor)) continue;
      for (const c10::SymInt& size : tensor.sym_sizes()) note(param, size);
    }
    for (const Param& param : self.op.arguments) {
      if (arguments[param.index].isSymInt()) note(param, arguments[param.index].toSymInt());
    }
  }

  void check() const {
    for (const auto& [param, size] : symbols_) {
      if (!size.maybe_as_int()) continue;
      self_.warn(self_.findings.size_warning,
                 {"its fake reads a size of ", param->name,
                  " as a number, so each new size is compiled anew. Use sym_size and c10::SymInt"});
    }
  }

 private:
  void note(const Param& param, const c10::SymInt& size) {
    if (!size.maybe_as_int()) symbols_.emplace_back(&param, size);
  }

  const TorchOp& self_;
  std::vector<std::pair<const Param*, c10::SymInt>> symbols_;
};

OPWRIGHT_END_DETAIL
