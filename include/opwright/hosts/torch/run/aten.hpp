// Runs an ATen kernel or fake, and holds it to what the schema and the fake rule promise.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <opwright/hosts/torch/run/aliases.hpp>
#include <opwright/hosts/torch/run/fake_watch.hpp>
#include <opwright/hosts/torch/run/input_watch.hpp>
#include <opwright/hosts/torch/run/mutation_watch.hpp>
#include <opwright/hosts/torch/run/operands.hpp>
#include <opwright/hosts/torch/run/writes.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Ends a call. An inner op leaves out the results that are arguments.
inline void replace_arguments(const TorchOp& self, Stack& stack, Results& results) {
  size_t kept = self.wrapped ? 0 : results.size();
  for (size_t i = kept; i < results.size(); ++i) {
    if (self.op.results[i].same_as == kNone) results[kept++].swap(results[i]);
  }
  self.finish(stack, results.data(), kept);
}

/// Runs a function on the stack as it is, for `.as_is()` and for a body that PyTorch sees through.
inline void run_unguarded(const TorchOp& self, const Kernel& kernel, Stack& stack) {
  Results results;
  call_function(self.op, kernel, self.arguments(stack), results);
  replace_arguments(self, stack, results);
}

/// What an inner op returns in place of an optional argument that was given.
inline at::Tensor placeholder_for(const IValue& argument) {
  return argument.toTensor().new_empty({0});
}

inline at::ScalarType dtype_of_rule(const Param& result, const at::Tensor& model) {
  if (!model.defined()) fail({"the result ", result.name, " is to be like a tensor that is None"});
  if (result.fake_dtype.empty()) return model.scalar_type();
  return static_cast<at::ScalarType>(size_literal(result.fake_dtype));
}

class AtenCall {
 public:
  AtenCall(const TorchOp& self, const Kernel& kernel, c10::Device device)
      : self_(self), op_(self.op), kernel_(kernel), device_(device) {}

  void run(Stack& stack) {
    arguments_ = self_.arguments(stack);
    // A function that stands in for a portable kernel gets only what that would.
    if (op_.portable()) planned_ = std::make_unique<PlannedResults>(op_, arguments_);
    device_.is_meta() ? call_fake() : call_kernel();
    if (self_.mutates) check_returned_arguments();
    if (!results_are_unshared()) separate_results();
    if (!device_.is_meta()) check_promises();

    write_backs_.commit();
    replace_arguments(self_, stack, results_);
  }

 private:
  /// Other ops honour strides. But the body must see the same layout as any other kernel or fake.
  bool takes_any_strides() const {
    return op_.mode == Op::Mode::any_device && op_.kernels.size() == 1;
  }

  /// A compiled graph runs without autocast, and must give the same dtypes.
  void call_fake() {
    self_.map_arguments(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      if (takes_any_strides() || param.strided || !is_plain(tensor)) return tensor;
      // To ask whether symbolic strides are contiguous would tie the graph to the answer.
      return meta_tensor(tensor.sym_sizes(), tensor.scalar_type());
    });
    const ExcludeKeys no_autocast(c10::autocast_dispatch_keyset);
    call_function(op_, kernel_, arguments_, results_);
  }

  void call_kernel() {
    if (self_.mutates) separate_writes(self_, arguments_);
    const GivenTensors given(self_, arguments_);
    if (!needs_copies(given)) return call_watched(given, /*copies=*/false);
    copy_arguments();
    call_watched(GivenTensors(self_, arguments_), /*copies=*/true);
  }

  void call_watched(const GivenTensors& given, bool copies) {
    const InputWatch inputs(self_, given, copies);
    if (self_.mutates) {
      const MutationWatch mutated(given);
      call();
      mutated.check(GivenTensors(self_, arguments_));
    } else {
      call();
    }
    inputs.check(GivenTensors(self_, arguments_));
    if (self_.findings.fake_comparisons_due.load(std::memory_order_relaxed) > 0) {
      compare_with_fake(self_, arguments_, results_);
    }
  }

  void call() {
    const KernelKeys keys;
    call_function(op_, kernel_, arguments_, results_);
  }

  bool needs_copy(const Param& param, const at::Tensor& tensor) const {
    return !param.strided && is_plain(tensor) && !tensor.is_contiguous() && !takes_any_strides();
  }

  bool needs_copies(const GivenTensors& given) const {
    bool any = false;
    for (const auto& [param, tensor] : given) {
      require_storage(param, tensor);
      any = any || needs_copy(param, tensor);
    }
    return any;
  }

  void copy_arguments() {
    self_.map_arguments(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      if (!needs_copy(param, tensor)) return tensor;
      const std::string warning = param.mutated ? copy_warning(op_, param, tensor.nbytes()) : "";
      if (!warning.empty()) warn_user(warning);
      return write_backs_.replace(param, tensor, contiguous_copy(tensor));
    });
  }

  /// Whether nothing else refers to a result or to its memory, as is usual.
  static bool is_unshared(const IValue& result) {
    if (!result.isTensor() || result.toTensor().use_count() != 1) return false;
    return storage_of(result.toTensor()).unique();
  }

  bool results_are_unshared() const {
    const auto is_new = [&](const Param* result) { return is_unshared(results_[result->index]); };
    return std::ranges::all_of(self_.inner_results, is_new);
  }

  void check_returned_arguments() {
    for (const Param& result : op_.results) {
      if (!is_an_argument(result, arguments_)) continue;
      const size_t index = result.returned_argument();
      if (!results_[result.index].toTensor().is_same(arguments_[index].toTensor())) {
        fail({"the kernel must return its argument ", op_.arguments[index].name});
      }
      if (result.may_be != kNone) results_[result.index] = placeholder_for(arguments_[index]);
    }
  }

  /// Makes each result the new tensor that the schema promises.
  void separate_results() {
    const Aliases aliases(self_, arguments_, results_);
    for (const Param* result : self_.inner_results) {
      results_[result->index] = map_tensors(results_[result->index], [&](const at::Tensor& tensor) {
        if (!tensor.defined()) return tensor;
        if (aliases.include(tensor)) return tensor.clone();
        // Autograd is to know the result as the op's, and not as a view of what the kernel made.
        return tensor.is_view() ? tensor.variable_data() : tensor;
      });
    }
  }

  void check_promises() {
    if (op_.portable()) return check_shape_text();
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      if (result.sizes_like == kNone || is_given_as_argument(result, arguments_)) continue;
      const at::Tensor& model = arguments_[result.sizes_like].toTensor();
      conform(i, model.sizes(), dtype_of_rule(result, model));
    }
  }

  void check_shape_text() {
    for (const Param& result : op_.results) {
      conform(result.index, C10_AS_INTARRAYREF_SLOW(planned_->sizes_of({result})),
              planned_->dtype_of(result));
    }
  }

  /// Gives a result the layout that the fake has, and throws if it differs in more than that.
  void conform(size_t index, c10::IntArrayRef sizes, at::ScalarType dtype) {
    at::Tensor& tensor = results_[index].toTensor();
    if (!is_plain(tensor) || !tensor.sizes().equals(sizes) || tensor.scalar_type() != dtype ||
        tensor.device() != device_) {
      broken_promise(op_.results[index], tensor, sizes, dtype);
    }
    if (!tensor.is_contiguous() || tensor.storage_offset() != 0) tensor = contiguous_copy(tensor);
  }

  [[noreturn]] void broken_promise(const Param& result, const at::Tensor& tensor,
                                   c10::IntArrayRef sizes, at::ScalarType dtype) const {
    const std::string got =
        !is_plain(tensor) ? "no dense tensor"
                          : concat({dtype_name(tensor.scalar_type()), " ",
                                    sizes_text(tensor.sizes()), " on ", tensor.device().str()});
    fail({"the kernel's result ", result.name, " is not what the fake promises\n  expected  ",
          dtype_name(dtype), " ", sizes_text(sizes), " on ", device_.str(), "\n  got       ", got});
  }

  const TorchOp& self_;
  const Op& op_;
  const Kernel& kernel_;
  c10::Device device_;
  IValue* arguments_ = nullptr;
  std::unique_ptr<PlannedResults> planned_;
  Results results_;
  WriteBacks write_backs_;
};

OPWRIGHT_END_DETAIL
