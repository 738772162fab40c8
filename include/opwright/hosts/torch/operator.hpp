// An op as the PyTorch host holds it: its description, and what each call would have to look up.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <opwright/hosts/torch/hub.hpp>
#include <opwright/hosts/torch/schema.hpp>
#include <opwright/hosts/torch/tensors.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The text that tells one inner op from another.
OPWRIGHT_COLD inline std::string inner_schema_text(const Op& op) {
  return needs_wrapper(op) ? concat({schema_text(op), inner_results_text(op)}) : schema_text(op);
}

/// An op in the dispatcher, as long as it keeps the schema that it was linked with.
class Link {
 public:
  Link() = default;

  OPWRIGHT_COLD static Link to_public(Hub& hub, const Op* op) {
    return op != nullptr ? Link(hub.slot(op->full_name()), schema_text(*op)) : Link();
  }
  OPWRIGHT_COLD static Link to_inner(Hub& hub, const Op* op) {
    return op != nullptr ? Link(hub.slot(inner_name(*op)), inner_schema_text(*op)) : Link();
  }

  const c10::OperatorHandle& handle() const {
    if (slot_->fingerprint != fingerprint_) {
      fail({slot_->handle.operator_name().name, " is not registered with the schema it had here"});
    }
    return slot_->handle;
  }

  void call(Stack& stack) const { call_boxed(handle(), stack); }

 private:
  Link(const Slot& slot, const std::string& schema)
      : slot_(&slot), fingerprint_(fingerprint_of(schema)) {}

  const Slot* slot_ = nullptr;
  size_t fingerprint_ = 0;
};

/// Whether its results can be known without running a kernel.
OPWRIGHT_COLD inline bool has_fake(const Op& op) {
  bool known = true;
  for (const Param& result : op.results) {
    // A compiler would take the fake's number for the real one.
    if (!result.type.holds_tensors()) return false;
    known = known && (result.same_as != kNone || result.fake_like != kNone);
  }
  for (const Kernel& kernel : op.kernels) known = known || kernel.device == "Meta";
  return !op.side_effects && (known || op.portable() || op.mode != Op::Mode::kernels);
}

/// The ATen function that is set for a device, or null.
inline const Kernel* function_for(const Op& op, std::string_view device) {
  for (const Kernel& kernel : op.kernels) {
    if (kernel.portable() == nullptr && kernel.device == device) return &kernel;
  }
  return nullptr;
}

/// One value per result of an op.
using Results = c10::SmallVector<IValue, 4>;

struct Operator {
  OPWRIGHT_COLD Operator(const Op& description, Hub& hub)
      : op(description),
        name(op.full_name()),
        anchored(needs_anchor(op)),
        wrapped(needs_wrapper(op)),
        mutates(op.mutates()),
        cpu_function(function_for(op, "CPU")),
        inner(Link::to_inner(hub, &op)),
        backward(Link::to_public(hub, op.backward.rule)),
        jvp(Link::to_public(hub, op.jvp.rule)),
        vmap(Link::to_inner(hub, op.vmap_rule)) {
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      if (op.arguments[i].type.holds_tensors()) tensors.push_back(i);
    }
    for (const Param& result : op.results) {
      if (result.same_as == kNone) fresh.push_back(&result);
    }
  }

  /// The arguments of a call, which end the stack.
  IValue* arguments(Stack& stack) const {
    return stack.data() + stack.size() - op.arguments.size();
  }

  /// The results of a call to the inner op.
  IValue* results(Stack& stack) const { return stack.data() + stack.size() - fresh.size(); }

  /// Ends a call, by swapping `results` into the place of the arguments.
  OPWRIGHT_GLUE void finish(Stack& stack, IValue* results, size_t count) const {
    const size_t first = stack.size() - op.arguments.size() - (anchored ? 1 : 0);
    while (stack.size() > first + count) stack.pop_back();
    while (stack.size() < first + count) push(stack, IValue());
    for (size_t i = 0; i < count; ++i) stack[first + i].swap(results[i]);
  }

  const IValue& default_of(size_t index) const {
    const c10::Argument& argument = inner.handle().schema().arguments()[index + (anchored ? 1 : 0)];
    if (!argument.default_value()) fail({argument.name(), " is left out, but has no default"});
    return *argument.default_value();
  }

  /// Replaces each defined tensor among the arguments with `map(param, tensor)`.
  OPWRIGHT_GLUE void map_arguments(
      IValue* values, c10::function_ref<at::Tensor(const Param&, const at::Tensor&)> map) const {
    for (const size_t i : tensors) {
      values[i] = map_tensors(values[i], [&](const at::Tensor& tensor) {
        return tensor.defined() ? map(op.arguments[i], tensor) : tensor;
      });
    }
  }

  /// Replaces each defined tensor among the results of the inner op.
  OPWRIGHT_COLD void map_results(Stack& stack, TensorMapper map) const {
    for (size_t i = 0; i < fresh.size(); ++i) {
      IValue& result = results(stack)[i];
      result = map_tensors(result, [&](const at::Tensor& t) { return t.defined() ? map(t) : t; });
    }
  }

  [[noreturn]] OPWRIGHT_COLD void fail(Pieces message) const {
    detail::fail({name, ": ", concat(message)});
  }

  const Op& op;
  std::string name;
  bool anchored;
  bool wrapped;
  bool mutates;
  const Kernel* cpu_function;
  Link inner;
  Link backward;
  Link jvp;
  Link vmap;
  Sequence<size_t> tensors;      // The arguments that hold tensors.
  Sequence<const Param*> fresh;  // The results of the inner op.
};

/// A tensor of a call, and the argument or result that it belongs to.
struct ParamTensor {
  const Param& param;
  const at::Tensor& tensor;
};

using ParamTensors = c10::SmallVector<ParamTensor, 8>;

/// The defined tensors among a call's arguments, to loop over. It points into the arguments.
class GivenTensors {
 public:
  OPWRIGHT_GLUE GivenTensors(const Operator& self, const IValue* arguments) {
    for (const size_t i : self.tensors) {
      if (arguments[i].isTensor()) {
        add(self.op.arguments[i], arguments[i].toTensor());
      } else if (arguments[i].isList()) {
        add_list(self.op.arguments[i], arguments[i]);
      }
    }
  }

  const ParamTensor* begin() const { return items_.begin(); }
  const ParamTensor* end() const { return items_.end(); }

 private:
  void add(const Param& param, const at::Tensor& tensor) {
    if (tensor.defined()) items_.push_back({param, tensor});
  }

  OPWRIGHT_COLD void add_list(const Param& param, const IValue& list) {
    for (const at::Tensor& tensor : TensorsIn(list)) add(param, tensor);
  }

  ParamTensors items_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
