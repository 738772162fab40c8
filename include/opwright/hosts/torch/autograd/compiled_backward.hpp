// An op's backward as compiled autograd needs it: a cache key, and a function for its graph. This
// is the one user of that private interface.
#pragma once

#include <torch/csrc/dynamo/compiled_autograd.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/autograd/backward_call.hpp>
#include <opwright/hosts/torch/run/factories.hpp>

OPWRIGHT_BEGIN_DETAIL

namespace compiled = torch::dynamo::autograd;

/// One graph serves all nodes that collect the same key, so sizes are left open: the backward's
/// integer arguments, then the sizes of all results.
class CompiledBackward {
 public:
  CompiledBackward(const BackwardCall& call, const torch::autograd::Node& node, Needed needed)
      : call_(call), node_(node), needed_(std::move(needed)) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (is_integer(call, i)) open_sizes_.push_back(call.inputs[i].toSymInt());
    }
    for (uint32_t at = 0; at < node.num_inputs(); ++at) {
      for (const c10::SymInt& size : node.input_metadata(at).shape_as_dim_vector()) {
        open_sizes_.push_back(size);
      }
    }
  }

  /// Adds all but the saved tensors to the key.
  void collect(compiled::CompiledNodeArgs& key) const {
    collect_number(key, reinterpret_cast<uint64_t>(call_.self));
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (!is_integer(call_, i)) collect_value(key, call_.inputs[i]);
    }
    for (const bool is_needed : needed_) collect_number(key, is_needed ? 1 : 0);
    for (const IValue& structure : call_.outputs) collect_value(key, structure);
    for (uint32_t at = 0; at < node_.num_inputs(); ++at) {
      const torch::autograd::InputMetadata& result = node_.input_metadata(at);
      key.collect(result.device());
      key.collect(result.dtype());
      collect_number(key, static_cast<uint64_t>(result.layout()));
      collect_number(key, result.shape_as_dim_vector().size());
    }
    for (const c10::SymInt& size : open_sizes_) key.collect(size);
  }

  /// Records a call in the graph, given stand-ins for the gradients and the saved tensors.
  Tensors trace(const Tensors& gradients, const Tensors& saved,
                compiled::SwapSavedVariables& swap) {
    Stack packed;
    for (const at::Tensor& tensor : saved) packed.emplace_back(tensor);
    for (c10::SymInt& size : open_sizes_) {
      swap.before(size);
      packed.emplace_back(size);
      swap.after(size);
    }
    std::vector<c10::TypePtr> types(packed.size(), c10::SymIntType::get());
    for (size_t i = 0; i < saved.size(); ++i) types[i] = c10::TensorType::get();

    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), "opwright_backward", Function(call_, node_, needed_, saved.size()),
        std::move(types),
        /*is_custom_function=*/true, /*is_traceable=*/call_.self->op.backward.rule->has_fake());
    return compiler->call_function(swap.get_py_compiler(), "apply_functional", function, gradients,
                                   packed, output_placeholders(node_));
  }

 private:
  /// Takes the gradients, and a stack of the saved tensors and the open sizes. It outlives the
  /// node.
  class Function {
   public:
    Function(const BackwardCall& call, const torch::autograd::Node& node, Needed needed,
             size_t saved_count)
        : blank_(call), needed_(std::move(needed)), saved_count_(saved_count) {
      size_t first_size = 0;
      for (uint32_t at = 0; at < node.num_inputs(); ++at) {
        const size_t rank = node.input_metadata(at).shape_as_dim_vector().size();
        results_.push_back({first_size, rank, node.input_metadata(at).options()});
        first_size += rank;
      }
    }
    Function(const Function&) = default;
    Function& operator=(const Function&) = delete;
    ~Function() = default;

    Tensors operator()(const Tensors& gradients, const Stack& packed) const {
      BackwardCall call = blank_;
      const IValue* next = packed.data();
      Tensors saved;
      while (saved.size() < saved_count_) saved.push_back((next++)->toTensor());
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        if (is_integer(call, i)) call.inputs[i] = *next++;
      }
      const at::Tensor model = subclass_among(gradients);
      return call.run(gradients, needed_, saved, [&](size_t position) {
        const Result& result = results_[position];
        return zero_tensor(c10::ArrayRef<IValue>(next + result.first_size, result.rank),
                           result.options, model);
      });
    }

   private:
    struct Result {
      size_t first_size;
      size_t rank;
      at::TensorOptions options;
    };

    BackwardCall blank_;
    Needed needed_;
    size_t saved_count_;
    std::vector<Result> results_;
  };

  static bool is_integer(const BackwardCall& call, size_t input) {
    return call.self->op.backward.rule->arguments[input].type.is(OPWRIGHT_KIND_INTEGER);
  }

  static void collect_number(compiled::CompiledNodeArgs& key, uint64_t number) {
    key.collect(number);
  }

  static void collect_value(compiled::CompiledNodeArgs& key, const IValue& value) {
    const c10::TypeKind kind = value.isTensor() ? c10::TypeKind::TensorType : value.type()->kind();
    collect_number(key, static_cast<uint64_t>(kind));
    if (value.isList()) {
      collect_number(key, value.toListRef().size());
      for (const IValue& item : value.toListRef()) collect_value(key, item);
    } else if (!value.isTensor()) {
      collect_number(key, IValue::hash(value));
    }
  }

  /// PyTorch only counts this list, and its own way to describe a node's outputs is slow to
  /// compile. A version that read the items would raise on these.
  static IValue output_placeholders(const torch::autograd::Node& node) {
    Stack items;
    while (items.size() < node.num_outputs()) items.emplace_back(true);
    return list_of(c10::BoolType::get(), std::move(items));
  }

  const BackwardCall& call_;
  const torch::autograd::Node& node_;
  Needed needed_;
  SizeVector<c10::SymInt> open_sizes_;
};

OPWRIGHT_END_DETAIL
