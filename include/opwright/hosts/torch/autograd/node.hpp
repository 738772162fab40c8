// The autograd node of an op. Unlike torch::autograd::Function, a node also works under torch.func.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/autograd/backward_call.hpp>
#include <opwright/hosts/torch/autograd/compiled_backward.hpp>
#include <opwright/hosts/torch/compat/autograd.hpp>

OPWRIGHT_BEGIN_DETAIL

class OpNode final : public ReleasingNode<> {
 public:
  OpNode(const TorchOp& self, const IValue* arguments) : call_{&self} {
    for (size_t i = 0; i < self.op.arguments.size(); ++i) {
      const bool differentiable = self.op.arguments[i].differentiable;
      for (const at::Tensor& tensor : TensorsIn(arguments[i])) {
        add_next_edge(differentiable && tensor.defined() ? gradient_edge(tensor)
                                                         : torch::autograd::Edge());
      }
      call_.arguments.close(num_outputs());
    }
  }

  /// Makes this node the grad_fn of the tensors in the next result.
  void add_result(const Param& param, const IValue& result) {
    for (const at::Tensor& tensor : TensorsIn(result)) {
      const uint32_t position =
          tensor.defined() ? add_input_metadata(tensor) : add_input_metadata(undefined_input());
      if (carries_derivative(param, tensor)) {
        set_gradient_edge(tensor, {getptr(), position});
      }
    }
    call_.results.close(num_inputs());
  }

  /// Keeps what the backward names, and nothing else.
  void save(const IValue* arguments, const IValue* results) {
    const Derivative& backward = call_.self->op.backward;
    for (const Source& source : backward.inputs) {
      if (source.kind == Source::Kind::need || source.kind == Source::Kind::none) {
        call_.inputs.emplace_back();
        continue;
      }
      const IValue& value = referent(source, arguments, results);
      call_.inputs.push_back(source.is_whole() ? without_tensors(value)
                                               : property_of(*call_.self, backward, source, value));
      if (source.kind == Source::Kind::value) {
        for (const at::Tensor& tensor : TensorsIn(value)) {
          saved_.emplace_back(tensor, /*is_output=*/source.is_of_result);
        }
      }
      if (source.cut_to != kNone) saved_.emplace_back(results[source.cut_to].toTensor(), true);
    }
    for (const size_t i : backward.outputs) call_.outputs.push_back(without_tensors(arguments[i]));
  }

  /// Keeps something alive for as long as the node.
  void hold(std::shared_ptr<void> held) { held_ = std::move(held); }

  std::string name() const override { return concat({call_.self->name, "Backward"}); }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (torch::autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    for (const torch::autograd::SavedVariable& variable : saved_) key.collect(variable, true);
    CompiledBackward(call_, *this, needed()).collect(key);
  }

  Tensors apply_with_saved(const Tensors& gradients, compiled::SwapSavedVariables& swap) override {
    for (size_t position = 0; position < num_outputs(); ++position) {
      if (!task_should_compute_output(position)) continue;
      const std::string obstacle = call_.obstacle(position, gradients);
      if (!obstacle.empty()) fail({obstacle});
    }
    if (!call_.self->op.backward.exists()) return Tensors(num_outputs());

    for (torch::autograd::SavedVariable& variable : saved_) swap.before(variable);
    Tensors computed = CompiledBackward(call_, *this, needed()).trace(gradients, unpack(), swap);
    for (torch::autograd::SavedVariable& variable : saved_) swap.after(variable);
    return computed;
  }

 private:
  Tensors apply(Tensors&& gradients) override {
    const Op& op = call_.self->op;
    const Buffer<bool> flowing = call_.flowing(gradients);
    if (std::ranges::count(flowing, true) == 0) return Tensors(num_outputs());
    const at::Tensor model = subclass_among(gradients);
    const auto zeros = [&](size_t position) {
      const auto& metadata = input_metadata(position);
      if (metadata.was_default_constructed()) return at::Tensor();
      if (!model.defined() || !metadata.is_tensor_subclass() || metadata.is_nested_tensor()) {
        return metadata.zeros_like();
      }
      return model.new_zeros_symint(metadata.shape_as_dim_vector(), metadata.options());
    };
    const bool runs = op.backward.exists() && dropped_gradient(op, flowing) == nullptr;
    Tensors computed =
        runs ? call_.run(gradients, needed(), unpack(), zeros) : Tensors(num_outputs());
    for (size_t position = 0; position < num_outputs(); ++position) {
      const bool is_given = runs && op.backward.gives(call_.arguments.owner(position));
      if (is_given || !task_should_compute_output(position)) continue;
      computed[position] = missing(position, gradients, call_.obstacle(position, gradients));
    }
    return computed;
  }

  /// Whether this pass needs the gradient of each argument.
  Needed needed() const {
    Needed flags(call_.arguments.size(), false);
    for (size_t position = 0; position < num_outputs(); ++position) {
      if (task_should_compute_output(position)) flags[call_.arguments.owner(position)] = true;
    }
    return flags;
  }

  Tensors unpack() {
    const std::lock_guard lock(mutex_);
    Tensors tensors(saved_.size());
    for (size_t i = 0; i < saved_.size(); ++i) tensors[i] = saved_[i].unpack(getptr());
    return tensors;
  }

  /// torch.compile traces a backward that may never run, and passes zeros for results that were not
  /// used. There, an op raises the error, and only if a gradient is not zero.
  at::Tensor missing(size_t position, const Tensors& gradients, const std::string& message) const {
    Stack given;
    for (const at::Tensor& gradient : gradients) {
      if (!gradient.defined()) continue;
      const bool traced = gradient.key_set().has(c10::DispatchKey::Python) ||
                          gradient.key_set().has(c10::DispatchKey::Functionalize);
      if (!traced || at::GradMode::is_enabled()) fail({message});
      given.emplace_back(gradient);
    }
    const torch::autograd::Edge& edge = next_edge(position);
    const auto& wanted = edge.function->input_metadata(edge.input_nr);
    Stack sizes;
    for (const c10::SymInt& size : wanted.shape_as_dim_vector()) sizes.emplace_back(size);
    Stack stack;
    stack.emplace_back(list_of(c10::TensorType::get(), std::move(given)));
    stack.emplace_back(list_of(c10::IntType::get(), std::move(sizes)));
    stack.emplace_back(wanted.dtype().toScalarType());
    stack.emplace_back(message);
    find_handle("opwright::_missing_gradient").callBoxed(stack);
    return stack[0].toTensor();
  }

  BackwardCall call_;
  std::vector<torch::autograd::SavedVariable> saved_;
  std::shared_ptr<void> held_;
};

OPWRIGHT_END_DETAIL
