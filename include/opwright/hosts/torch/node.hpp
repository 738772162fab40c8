// The autograd node of an op. Unlike torch::autograd::Function, a node also works under torch.func.
#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <utility>

#include <opwright/hosts/torch/backward_call.hpp>
#include <opwright/hosts/torch/compat.hpp>
#include <opwright/hosts/torch/compiled_backward.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class OpNode final : public ReleasingNode<> {
 public:
  OPWRIGHT_GLUE OpNode(const Operator& self, const IValue* arguments) : call_{&self} {
    for (size_t i = 0; i < self.op.arguments.size(); ++i) {
      const bool differentiable = self.op.arguments[i].differentiable;
      for (const at::Tensor& tensor : TensorsIn(arguments[i])) {
        add_next_edge(differentiable && tensor.defined()
                          ? torch::autograd::impl::gradient_edge(tensor)
                          : torch::autograd::Edge());
      }
      call_.arguments.close(num_outputs());
    }
  }

  /// Makes this node the grad_fn of the tensors in the next result.
  OPWRIGHT_GLUE void add_result(const Param& param, const IValue& result) {
    for (const at::Tensor& tensor : TensorsIn(result)) {
      const uint32_t position =
          tensor.defined() ? add_input_metadata(tensor) : add_input_metadata(undefined_input());
      if (carries_derivative(param, tensor)) {
        torch::autograd::impl::set_gradient_edge(tensor, {getptr(), position});
      }
    }
    call_.results.close(num_inputs());
  }

  /// Keeps what the backward names, and nothing else.
  OPWRIGHT_GLUE void save(const IValue* arguments, const IValue* results) {
    const Derivative& backward = call_.self->op.backward;
    for (const Source& source : backward.inputs) {
      const IValue& value = referent(source, arguments, results);
      call_.inputs.push_back(is_size(source) ? size_of(source, value) : without_tensors(value));
      if (is_size(source) || source.kind == Source::Kind::gradient) continue;
      for (const at::Tensor& tensor : TensorsIn(value)) {
        saved_.push_back({tensor, /*is_output=*/source.kind == Source::Kind::result});
      }
    }
    for (const size_t i : backward.outputs) call_.outputs.push_back(without_tensors(arguments[i]));
  }

  OPWRIGHT_COLD std::string name() const override { return concat({call_.self->name, "Backward"}); }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (torch::autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

  OPWRIGHT_COLD void compiled_args(compiled::CompiledNodeArgs& key) const override {
    for (const torch::autograd::SavedVariable& variable : saved_) key.collect(variable, true);
    CompiledBackward(call_, *this).collect(key);
  }

  OPWRIGHT_COLD Tensors apply_with_saved(const Tensors& gradients,
                                         compiled::SwapSavedVariables& swap) override {
    for (size_t position = 0; position < num_outputs(); ++position) {
      if (!task_should_compute_output(position)) continue;
      const std::string obstacle = call_.obstacle(call_.arguments.owner(position), gradients);
      if (!obstacle.empty()) fail({obstacle});
    }
    if (!call_.self->op.backward.exists()) return Tensors(num_outputs());

    for (torch::autograd::SavedVariable& variable : saved_) swap.before(variable);
    Tensors computed = CompiledBackward(call_, *this).trace(gradients, unpack(), swap);
    for (torch::autograd::SavedVariable& variable : saved_) swap.after(variable);
    return computed;
  }

 private:
  OPWRIGHT_GLUE Tensors apply(Tensors&& gradients) override {
    bool any_gradient = false;
    for (const at::Tensor& gradient : gradients) any_gradient = any_gradient || gradient.defined();
    const Derivative& backward = call_.self->op.backward;
    const bool runs = any_gradient && backward.exists() && call_.dropped_result(gradients) == kNone;
    Tensors computed =
        !runs ? Tensors(num_outputs()) : call_.run(gradients, unpack(), [&](size_t position) {
          const auto& metadata = input_metadata(position);
          return metadata.was_default_constructed() ? at::Tensor() : metadata.zeros_like();
        });
    for (size_t position = 0; any_gradient && position < num_outputs(); ++position) {
      const size_t argument = call_.arguments.owner(position);
      if ((runs && gives(backward, argument)) || !task_should_compute_output(position)) continue;
      computed[position] = missing(position, gradients, call_.obstacle(argument, gradients));
    }
    return computed;
  }

  OPWRIGHT_GLUE Tensors unpack() {
    const std::lock_guard lock(mutex_);
    Tensors tensors(saved_.size());
    for (size_t i = 0; i < saved_.size(); ++i) tensors[i] = saved_[i].unpack(getptr());
    return tensors;
  }

  /// torch.compile traces a backward that may never run, and passes zeros for results that were not
  /// used. There, an op raises the error, and only if a gradient is not zero.
  OPWRIGHT_COLD at::Tensor missing(size_t position, const Tensors& gradients,
                                   const std::string& message) const {
    Stack given;
    for (const at::Tensor& gradient : gradients) {
      if (!gradient.defined()) continue;
      const bool traced = gradient.key_set().has(c10::DispatchKey::Python) ||
                          gradient.key_set().has(c10::DispatchKey::Functionalize);
      if (!traced || at::GradMode::is_enabled()) fail({message});
      push(given, gradient);
    }
    const torch::autograd::Edge& edge = next_edge(position);
    const auto& wanted = edge.function->input_metadata(edge.input_nr);
    Stack sizes;
    for (const c10::SymInt& size : wanted.shape_as_dim_vector()) push(sizes, size);
    Stack stack;
    push(stack, list_of(c10::TensorType::get(), std::move(given)));
    push(stack, list_of(c10::IntType::get(), std::move(sizes)));
    push(stack, wanted.dtype().toScalarType());
    push(stack, message);
    call_boxed(find_handle("opwright::_missing_gradient"), stack);
    return stack[0].toTensor();
  }

  BackwardCall call_;
  Sequence<torch::autograd::SavedVariable> saved_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
