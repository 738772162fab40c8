// Calls an op's backward. It holds no tensor, so compiled autograd can keep a copy.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <opwright/hosts/torch/derivative.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Autograd numbers the tensors of all arguments in a row, and likewise those of all results.
class Positions {
 public:
  /// Adds an argument or result, given the position behind its last tensor.
  void close(size_t end) { ends_.push_back(end); }

  size_t begin(size_t index) const { return index == 0 ? 0 : ends_[index - 1]; }
  size_t end(size_t index) const { return ends_[index]; }
  size_t size() const { return ends_.size(); }

  /// The argument or result that a position belongs to.
  size_t owner(size_t position) const {
    size_t index = 0;
    while (ends_[index] <= position) ++index;
    return index;
  }

 private:
  c10::SmallVector<size_t, 6> ends_;
};

struct BackwardCall {
  /// Why the gradient of an argument cannot be computed, or nothing if it can.
  OPWRIGHT_COLD std::string obstacle(size_t argument, const Tensors& gradients) const {
    const Op& op = self->op;
    const std::string& name = op.arguments[argument].name;
    if (!op.backward.exists()) {
      return concat({self->name, ": the gradient of ", name, " is needed, but the op ",
                     self->mutates ? "mutates, so it has no backward" : "has no .backward()"});
    }
    if (!gives(op.backward, argument)) {
      return concat({self->name, ": the gradient of ", name, " is needed, but ", op.backward.name,
                     " gives no grad_", name, ". Add it, or say .non_differentiable(\"", name,
                     "\")"});
    }
    const size_t dropped = dropped_result(gradients);
    if (dropped == kNone) return {};
    const std::string& result = op.results[dropped].name;
    return concat({self->name, ": a gradient arrives for ", result, ", but ", op.backward.name,
                   " takes no grad_", result, ". Add it, or say .non_differentiable(\"", result,
                   "\")"});
  }

  /// A result that has a gradient which the backward would not see, or kNone.
  size_t dropped_result(const Tensors& gradients) const {
    for (size_t i = 0; i < results.size(); ++i) {
      if (has_gradient(i, gradients) && !binds(self->op.backward, Source::Kind::gradient, i)) {
        return i;
      }
    }
    return kNone;
  }

  bool has_gradient(size_t result, const Tensors& gradients) const {
    for (size_t at = results.begin(result); at < results.end(result); ++at) {
      if (gradients[at].defined()) return true;
    }
    return false;
  }

  /// Returns a gradient, or an undefined tensor, for each tensor of the arguments. `zeros` stands
  /// in for the gradient at a position that has none.
  OPWRIGHT_GLUE Tensors run(const Tensors& gradients, const Tensors& saved,
                            c10::function_ref<at::Tensor(size_t)> zeros) const {
    const Derivative& backward = self->op.backward;
    Stack stack;
    stack.reserve(inputs.size() + backward.outputs.size());
    size_t next_saved = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [kind, index, from_end] = backward.inputs[i];
      if (kind != Source::Kind::gradient) {
        push(stack, map_tensors(inputs[i], [&](const auto&) { return saved[next_saved++]; }));
      } else if (backward.rule->arguments[i].type.is_optional() &&
                 !has_gradient(index, gradients)) {
        push(stack, IValue());
      } else {
        size_t at = results.begin(index);
        push(stack, map_tensors(inputs[i], [&](const auto&) {
               const size_t position = at++;
               return gradients[position].defined() ? gradients[position] : zeros(position);
             }));
      }
    }
    self->backward.call(stack);

    Tensors computed(arguments.begin(arguments.size()));
    Tensors given;
    for (size_t i = 0; i < outputs.size(); ++i) {
      size_t next = given.size();
      if (!append_counterparts(outputs[i], stack[i], given)) {
        self->fail({backward.name, " gives a list of another length than ",
                    self->op.arguments[backward.outputs[i]].name});
      }
      size_t at = arguments.begin(backward.outputs[i]);
      while (next < given.size()) computed[at++] = std::move(given[next++]);
    }
    return computed;
  }

  const Operator* self;
  Positions arguments{};
  Positions results{};
  c10::SmallVector<IValue, 6> inputs{};   // The backward's arguments, without their tensors.
  c10::SmallVector<IValue, 3> outputs{};  // Likewise the arguments that its results belong to.
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
