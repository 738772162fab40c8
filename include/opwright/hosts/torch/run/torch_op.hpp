// An op as the PyTorch host holds it.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/compat/warning.hpp>
#include <opwright/hosts/torch/run/callee.hpp>
#include <opwright/hosts/torch/run/schema.hpp>
#include <opwright/hosts/torch/run/tensors.hpp>

OPWRIGHT_BEGIN_DETAIL

/// One value per result of an op.
using Results = c10::SmallVector<IValue, 4>;

/// What calls have shown about an op.
struct Findings {
  std::atomic<int> harnesses = 0;  // While one checks the op, it is left to say what is wrong.
  std::atomic<bool> inputs_were_compared = false;
  std::atomic<int> fake_comparisons_due = 1;
  std::atomic<bool> was_traced = false;
  std::atomic<bool> fake_is_wrong = false;
  Once fallback_warning;
  Once write_warning;
  Once size_warning;
};

/// An Op in PyTorch: where its values lie on the stack, and the ops that it calls.
struct TorchOp : Provenance {
  TorchOp(const Op& description, Hub& hub, Names under, KeepBuild keep)
      : Provenance{*description.registry, build_of(*description.registry)},
        op(description),
        name(op.full_name()),
        names(under),
        anchored(needs_anchor(op)),
        wrapped(needs_wrapper(op)),
        mutates(op.mutates()),
        random(facts_of(op).is_random),
        cpu_function(op.function_for(kCpu.name)),
        inner(hub, registered(inner_name(op)), inner_schema_text(op)),
        backward(hub, op.backward.rule, names, keep, /*inner=*/false),
        jvp(hub, op.jvp.rule, names, keep, /*inner=*/false),
        vmap(hub, op.vmap_rule, names, keep, /*inner=*/true) {
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      if (op.arguments[i].type.holds_tensors()) tensors.push_back(i);
    }
    for (const Param& result : op.results) {
      if (result.same_as == kNone || op.as_is) inner_results.push_back(&result);
    }
  }

  /// How one of the op's names is spelt in the dispatcher.
  std::string registered(std::string full_name) const {
    return name_for(registry, names, std::move(full_name));
  }

  /// The arguments of a call, which end the stack.
  IValue* arguments(Stack& stack) const {
    return stack.data() + stack.size() - op.arguments.size();
  }

  /// The results of a call to the inner op.
  IValue* results(Stack& stack) const { return stack.data() + stack.size() - inner_results.size(); }

  /// Ends a call, by swapping `results` into the place of the arguments.
  void finish(Stack& stack, IValue* results, size_t count) const {
    const size_t first = stack.size() - op.arguments.size() - (anchored ? 1 : 0);
    stack.resize(first + count);
    for (size_t i = 0; i < count; ++i) stack[first + i].swap(results[i]);
  }

  const IValue& default_of(size_t index) const {
    const c10::Argument& argument = inner.handle().schema().arguments()[index + (anchored ? 1 : 0)];
    if (!argument.default_value()) fail({argument.name(), " is left out, but has no default"});
    return *argument.default_value();
  }

  /// Replaces each defined tensor among the arguments with `map(param, tensor)`.
  void map_arguments(IValue* values,
                     c10::function_ref<at::Tensor(const Param&, const at::Tensor&)> map) const {
    for (const size_t i : tensors) {
      values[i] = map_tensors(values[i], [&](const at::Tensor& tensor) {
        return tensor.defined() ? map(op.arguments[i], tensor) : tensor;
      });
    }
  }

  /// Replaces each defined tensor among the results of the inner op.
  void map_results(Stack& stack, TensorMapper map) const {
    for (size_t i = 0; i < inner_results.size(); ++i) {
      IValue& result = results(stack)[i];
      result = map_tensors(result, [&](const at::Tensor& t) { return t.defined() ? map(t) : t; });
    }
  }

  [[noreturn]] void fail(Pieces message) const { throw Error(named_error(op, concat(message))); }

  void warn(const Once& once, Pieces message) const {
    if (once.claim()) warn_user(named_error(op, concat(message)));
  }

  /// Runs `action`, and puts the op's name into what that throws.
  template <class Action>
  decltype(auto) naming_errors(const Action& action) const {
    try {
      return action();
    } catch (...) {
      rethrow_named();
    }
  }

  [[noreturn]] OPWRIGHT_OUT_OF_LINE void rethrow_named() const {
    try {
      throw;
    } catch (const ArgumentError& error) {
      fail({op.arguments[error.position()].name, ": ", error.what()});
    } catch (const Error& error) {
      fail({error.what()});
    } catch (c10::Error& error) {
      if (valid_text(error.msg()) != error.msg()) fail({error.msg()});
      if (!error.msg().starts_with(name)) error.add_context(concat({"in ", name}));
      throw;
    } catch (const std::exception& error) {
      if (valid_text(error.what()) != error.what()) fail({error.what()});
      throw;
    }
  }

  const Op& op;
  std::string name;
  Names names;
  bool anchored;
  bool wrapped;
  bool mutates;
  bool random;
  const Kernel* cpu_function;
  Callee inner;
  RuleCallee backward;
  RuleCallee jvp;
  RuleCallee vmap;
  Callee traced_stand_in;  // These two exist only if a call can need them.
  Callee pure_stand_in;
  mutable Findings findings;
  std::vector<size_t> tensors;              // The arguments that hold tensors.
  std::vector<const Param*> inner_results;  // A wrapper adds those that are arguments.
};

/// Whether a result is an optional argument that this call gives.
inline bool is_given_as_argument(const Param& result, const IValue* arguments) {
  return result.may_be != kNone && !is_absent(arguments[result.may_be]);
}

/// Whether a result of this call is one of its arguments.
inline bool is_an_argument(const Param& result, const IValue* arguments) {
  return result.same_as != kNone || is_given_as_argument(result, arguments);
}

/// A tensor of a call, and the argument or result that it belongs to.
struct ParamTensor {
  const Param& param;
  const at::Tensor& tensor;
};

using ParamTensors = c10::SmallVector<ParamTensor, 8>;

/// The defined tensors among a call's arguments, to loop over. It points into the arguments.
class GivenTensors {
 public:
  GivenTensors(const TorchOp& self, const IValue* arguments) {
    for (const size_t i : self.tensors) {
      if (arguments[i].isTensor()) {
        add(self.op.arguments[i], arguments[i].toTensor());
      } else if (!arguments[i].isNone()) {
        add_all(self.op.arguments[i], arguments[i]);
      }
    }
  }

  const ParamTensor* begin() const { return items_.begin(); }
  const ParamTensor* end() const { return items_.end(); }
  bool empty() const { return items_.empty(); }

 private:
  void add(const Param& param, const at::Tensor& tensor) {
    if (tensor.defined()) items_.push_back({param, tensor});
  }

  void add_all(const Param& param, const IValue& value) {
    for (const at::Tensor& tensor : TensorsIn(value)) add(param, tensor);
  }

  ParamTensors items_;
};

OPWRIGHT_END_DETAIL
