// Calls an op's backward. It holds no tensor, so compiled autograd can keep a copy.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include <opwright/hosts/torch/autograd/sources.hpp>

OPWRIGHT_BEGIN_DETAIL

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

using Needed = c10::SmallVector<bool, 16>;

/// A gradient that is a tensor subclass, or else an undefined tensor. Zeros that join it must be of
/// its kind: a DTensor refuses to meet a plain tensor.
inline at::Tensor subclass_among(const Tensors& gradients) {
  const auto found = std::ranges::find_if(gradients, [](const at::Tensor& gradient) {
    return is_plain(gradient) && gradient.key_set().has(c10::DispatchKey::Python);
  });
  return found != gradients.end() ? *found : at::Tensor();
}

struct BackwardCall {
  /// Whether each result has a gradient.
  Buffer<bool> flowing(const Tensors& gradients) const {
    return {results.size(), [&](size_t result) {
              return std::any_of(gradients.data() + results.begin(result),
                                 gradients.data() + results.end(result),
                                 [](const at::Tensor& gradient) { return gradient.defined(); });
            }};
  }

  /// Why the gradient at a position of the arguments cannot be computed, or nothing if it can.
  std::string obstacle(size_t position, const Tensors& gradients) const {
    const Op& op = self->op;
    const std::string text =
        backward_obstacle(op, op.arguments[arguments.owner(position)], flowing(gradients));
    return text.empty() ? text : named_error(op, text);
  }

  /// Returns a gradient, or an undefined tensor, for each tensor of the arguments. `saved` has the
  /// tensors of each input in turn, followed by its count if it is trimmed. `zeros` stands in for
  /// the gradient at a position that has none.
  Tensors run(const Tensors& gradients, const Needed& needed, const Tensors& saved,
              c10::function_ref<at::Tensor(size_t)> zeros) const {
    const Derivative& backward = self->op.backward;
    const Buffer<bool> flows = flowing(gradients);
    Stack stack;
    stack.reserve(inputs.size() + outputs.size());
    auto next_saved = saved.begin();
    for (size_t i = 0; i < backward.inputs.size(); ++i) {
      const Source& source = backward.inputs[i];
      IValue& value = stack.emplace_back();
      if (source.kind == Source::Kind::need) {
        value = needed[source.index];
      } else if (source.kind != Source::Kind::flow) {
        value = map_tensors(inputs[i], [&](const at::Tensor&) { return *next_saved++; });
      } else if (flows[source.index] || !source.is_optional) {
        size_t next = results.begin(source.index);
        value = map_tensors(inputs[i], [&](const at::Tensor&) {
          const size_t position = next++;
          return gradients[position].defined() ? gradients[position] : zeros(position);
        });
      }
      if (source.cut_to == kNone) continue;
      const at::Tensor& count = *next_saved++;
      if (value.isNone()) continue;
      value = trimmed(*self, self->op.results[source.index], value.toTensor(), count);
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

  const TorchOp* self;
  Positions arguments{};
  Positions results{};
  c10::SmallVector<IValue, 6> inputs{};   // The backward's arguments, without their tensors.
  c10::SmallVector<IValue, 3> outputs{};  // Likewise the arguments that its results belong to.
};

OPWRIGHT_END_DETAIL
