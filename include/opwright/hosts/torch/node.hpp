// The autograd node of an op. Unlike torch::autograd::Function, a node also works under torch.func.
#pragma once

#include <ATen/ops/zeros.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/backward_call.hpp>
#include <opwright/hosts/torch/compat.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

class OpNode final : public ReleasingNode<> {
 public:
  OpNode(const Operator& self, const IValue* arguments) : call_{&self} {
    for (size_t i = 0; i < self.op.arguments.size(); ++i) {
      const bool differentiable = self.op.arguments[i].differentiable;
      for_each_tensor(arguments[i], [&](const at::Tensor& tensor) {
        add_next_edge(differentiable && tensor.defined()
                          ? torch::autograd::impl::gradient_edge(tensor)
                          : torch::autograd::Edge());
      });
      call_.arguments.close(num_outputs());
    }
  }

  /// Makes this node the grad_fn of the tensors in the next result.
  void add_result(const Param& param, const IValue& result) {
    for_each_tensor(result, [&](const at::Tensor& tensor) {
      const uint32_t position =
          tensor.defined() ? add_input_metadata(tensor) : add_input_metadata(undefined_input());
      if (carries_derivative(param, tensor)) {
        torch::autograd::impl::set_gradient_edge(tensor, {getptr(), position});
      }
    });
    call_.results.close(num_inputs());
  }

  /// Keeps what the backward names, and nothing else.
  void save(const IValue* arguments, const IValue* results) {
    const Derivative& backward = call_.self->op.backward;
    for (const Source& source : backward.inputs) {
      const IValue& value = referent(source, arguments, results);
      call_.inputs.push_back(is_size(source) ? size_of(source, value) : without_tensors(value));
      if (is_size(source) || source.kind == Source::Kind::gradient) continue;
      for_each_tensor(value, [&](const at::Tensor& tensor) {
        saved_.emplace_back(tensor, /*is_output=*/source.kind == Source::Kind::result);
      });
    }
    for (const size_t i : backward.outputs) call_.outputs.push_back(without_tensors(arguments[i]));
  }

  OPWRIGHT_COLD std::string name() const override { return call_.self->name + "Backward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (torch::autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

  // Compiled autograd reuses a graph for nodes that collect the same key. Sizes are left open.
  OPWRIGHT_COLD void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& key) const override {
    key.collect(reinterpret_cast<uint64_t>(call_.self));
    for (const torch::autograd::SavedVariable& variable : saved_) key.collect(variable, true);
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (!is_integer(i)) collect(key, call_.inputs[i]);
    }
    for (const IValue& structure : call_.outputs) collect(key, structure);
    for (uint32_t at = 0; at < num_inputs(); ++at) {
      key.collect(input_metadata(at).options());
      key.collect(static_cast<uint64_t>(input_metadata(at).shape_as_dim_vector().size()));
    }
    for (const c10::SymInt& size : open_sizes()) key.collect(size);
  }

  OPWRIGHT_COLD Tensors apply_with_saved(
      const Tensors& gradients, torch::dynamo::autograd::SwapSavedVariables& swap) override {
    for_each_needed([&](size_t argument, size_t /*position*/) {
      const std::string obstacle = call_.obstacle(argument, gradients);
      if (!obstacle.empty()) fail({obstacle});
    });
    if (!call_.self->op.backward.exists()) return Tensors(num_outputs());

    std::vector<c10::SymInt> sizes = open_sizes();
    swap.before(saved_);
    swap.before(sizes);
    Stack packed;
    std::vector<c10::TypePtr> types;
    for (at::Tensor& tensor : unpack()) {
      packed.emplace_back(std::move(tensor));
      types.emplace_back(c10::TensorType::get());
    }
    for (const c10::SymInt& size : sizes) {
      packed.emplace_back(size);
      types.emplace_back(c10::SymIntType::get());
    }

    namespace compiled = torch::dynamo::autograd;
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), "opwright_backward", compiled_function(), types,
        /*is_custom_function=*/true, /*is_traceable=*/has_fake(*call_.self->op.backward.rule));
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    Tensors computed = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, gradients, packed,
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(sizes);
    swap.after(saved_);
    return computed;
  }

 private:
  Tensors apply(Tensors&& gradients) override {
    const auto is_defined = [](const at::Tensor& gradient) { return gradient.defined(); };
    if (std::none_of(gradients.begin(), gradients.end(), is_defined)) return Tensors(num_outputs());

    const Derivative& backward = call_.self->op.backward;
    const bool runs = backward.exists() && call_.dropped_result(gradients) == kNone;
    Tensors computed =
        !runs ? Tensors(num_outputs()) : call_.run(gradients, unpack(), [&](size_t position) {
          const auto& metadata = input_metadata(position);
          return metadata.was_default_constructed() ? at::Tensor() : metadata.zeros_like();
        });
    for_each_needed([&](size_t argument, size_t position) {
      if (runs && gives(backward, argument)) return;
      computed[position] = missing(position, gradients, call_.obstacle(argument, gradients));
    });
    return computed;
  }

  template <class Visit>
  void for_each_needed(const Visit& visit) const {
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      for (size_t at = call_.arguments.begin(i); at < call_.arguments.end(i); ++at) {
        if (task_should_compute_output(at)) visit(i, at);
      }
    }
  }

  Tensors unpack() {
    const std::lock_guard lock(mutex_);
    Tensors tensors;
    tensors.reserve(saved_.size());
    for (const auto& variable : saved_) tensors.push_back(variable.unpack(getptr()));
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
      given.emplace_back(gradient);
    }
    const torch::autograd::Edge& edge = next_edge(position);
    const auto& wanted = edge.function->input_metadata(edge.input_nr);
    Stack stack{list_of(c10::TensorType::get(), std::move(given)), wanted.shape_as_dim_vector(),
                wanted.dtype().toScalarType(), message};
    call_boxed(hub_op("opwright::_missing_gradient"), stack);
    return stack[0].toTensor();
  }

  bool is_integer(size_t input) const {
    return call_.self->op.backward.rule->arguments[input].type.is(OPWRIGHT_KIND_INTEGER);
  }

  OPWRIGHT_COLD static void collect(torch::dynamo::autograd::CompiledNodeArgs& key,
                                    const IValue& value) {
    key.collect(value.tagKind());
    if (value.isList()) {
      key.collect(static_cast<uint64_t>(value.toListRef().size()));
      for (const IValue& item : value.toListRef()) collect(key, item);
    } else if (!value.isTensor()) {
      key.collect(static_cast<uint64_t>(IValue::hash(value)));
    }
  }

  /// The backward's integer arguments, then the sizes of all results.
  OPWRIGHT_COLD std::vector<c10::SymInt> open_sizes() const {
    std::vector<c10::SymInt> sizes;
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (is_integer(i)) sizes.push_back(call_.inputs[i].toSymInt());
    }
    for (uint32_t at = 0; at < num_inputs(); ++at) {
      for (const c10::SymInt& size : input_metadata(at).shape_as_dim_vector())
        sizes.push_back(size);
    }
    return sizes;
  }

  /// The backward as a function of the gradients, the saved tensors and the open sizes.
  OPWRIGHT_COLD torch::autograd::functional_apply_t compiled_function() const {
    std::vector<size_t> integers;
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (is_integer(i)) integers.push_back(i);
    }
    Positions shapes;
    std::vector<at::TensorOptions> options;
    for (uint32_t at = 0; at < num_inputs(); ++at) {
      shapes.close(shapes.begin(at) + input_metadata(at).shape_as_dim_vector().size());
      options.push_back(input_metadata(at).options());
    }
    return [blank = call_, count = saved_.size(), integers, shapes, options](
               const Tensors& gradients, const Stack& packed) {
      BackwardCall call = blank;
      const IValue* next = packed.data();
      Tensors saved(count);
      for (at::Tensor& tensor : saved) tensor = (next++)->toTensor();
      for (const size_t i : integers) call.inputs[i] = *next++;
      return call.run(gradients, saved, [&](size_t position) {
        std::vector<c10::SymInt> sizes;
        for (size_t d = shapes.begin(position); d < shapes.end(position); ++d) {
          sizes.push_back(next[d].toSymInt());
        }
        return at::zeros_symint(sizes, options[position]);
      });
    };
  }

  BackwardCall call_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
