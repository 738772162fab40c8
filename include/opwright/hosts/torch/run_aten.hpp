// Runs an ATen kernel or fake, and holds it to what the schema and the fake rule promise.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <opwright/hosts/torch/arguments.hpp>
#include <opwright/hosts/torch/contract.hpp>
#include <opwright/hosts/torch/function.hpp>
#include <opwright/hosts/torch/mutation_watch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Calls the function, and fills the empty `results` with one value for each result of the op.
OPWRIGHT_ALWAYS_INLINE inline void call_function(const Op& op, const Kernel& kernel,
                                                 IValue* arguments, Results& results) {
  for (size_t i = 0; i < op.results.size(); ++i) results.emplace_back();
  reinterpret_cast<Thunk>(kernel.option->function)(kernel.option->data, arguments, results.data());
}

/// Ends a call. An inner op leaves out the results that are arguments.
OPWRIGHT_GLUE inline void replace_arguments(const Operator& self, Stack& stack, Results& results) {
  size_t kept = self.wrapped ? 0 : results.size();
  for (size_t i = kept; i < results.size(); ++i) {
    if (self.op.results[i].same_as == kNone) results[kept++].swap(results[i]);
  }
  self.finish(stack, results.data(), kept);
}

/// Runs a function on the stack as it is, for a body that PyTorch sees through.
OPWRIGHT_COLD inline void run_unguarded(const Operator& self, const Kernel& kernel, Stack& stack) {
  Results results;
  call_function(self.op, kernel, self.arguments(stack), results);
  replace_arguments(self, stack, results);
}

inline at::ScalarType dtype_of_rule(const Param& result, const at::Tensor& model) {
  if (!model.defined()) fail({"the result ", result.name, " is to be like a tensor that is None"});
  if (result.fake_dtype.empty()) return model.scalar_type();
  return static_cast<at::ScalarType>(size_literal(result.fake_dtype));
}

/// The fake kernel of an ATen op that has a rule for each result.
OPWRIGHT_COLD inline void run_fake_rules(const Operator& self, Stack& stack) {
  Stack results;
  for (const Param* result : self.fresh) {
    const at::Tensor& model = self.arguments(stack)[result->fake_like].toTensor();
    push(results, meta_tensor(model.sym_sizes(), dtype_of_rule(*result, model)));
  }
  self.finish(stack, results.data(), results.size());
}

class AtenCall {
 public:
  AtenCall(const Operator& self, const Kernel& kernel, c10::Device device)
      : self_(self), op_(self.op), kernel_(kernel), device_(device) {}

  OPWRIGHT_ALWAYS_INLINE void run(Stack& stack) {
    arguments_ = self_.arguments(stack);
    // Other ops honour strides. But the body must see the same layout as any other kernel or fake.
    if (op_.mode != Op::Mode::any_device || op_.kernels.size() > 1) make_contiguous();
    if (self_.mutates && !device_.is_meta()) {
      call_watching_mutated();
    } else {
      call_without_autocast();
    }
    if (!results_are_unshared()) check_aliasing();
    if (!device_.is_meta()) check_promises();

    write_backs_.commit();
    replace_arguments(self_, stack, results_);
  }

 private:
  /// A compiled graph runs without autocast, and must give the same dtypes.
  OPWRIGHT_ALWAYS_INLINE void call_without_autocast() {
    const c10::DispatchKeySet excluded = c10::impl::tls_local_dispatch_key_set().excluded_;
    std::optional<c10::impl::ExcludeDispatchKeyGuard> off;
    if (!excluded.isSupersetOf(c10::autocast_dispatch_keyset)) {
      off.emplace(c10::autocast_dispatch_keyset);
    }
    call_function(op_, kernel_, arguments_, results_);
  }

  void make_contiguous() {
    bool ready = !device_.is_meta();
    for (const auto& [param, tensor] : GivenTensors(self_, arguments_)) {
      ready = ready && (param.strided || !is_plain(tensor) || tensor.is_contiguous());
    }
    if (!ready) copy_arguments();
  }

  OPWRIGHT_COLD void copy_arguments() {
    self_.map_arguments(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      if (param.strided || !is_plain(tensor)) return tensor;
      // To ask whether symbolic strides are contiguous would tie the graph to the answer.
      if (device_.is_meta()) return meta_tensor(tensor.sym_sizes(), tensor.scalar_type());
      if (tensor.is_contiguous()) return tensor;
      return write_backs_.replace(param, tensor, contiguous_copy(tensor));
    });
  }

  OPWRIGHT_GLUE void call_watching_mutated() {
    const MutationWatch watch(GivenTensors(self_, arguments_));
    call_without_autocast();
    watch.check(GivenTensors(self_, arguments_));
  }

  static bool share_storage(const at::Tensor& a, const at::Tensor& b) {
    const c10::Storage& first = a.unsafeGetTensorImpl()->unsafe_storage();
    const c10::Storage& second = b.unsafeGetTensorImpl()->unsafe_storage();
    return a.is_same(b) || (first && second && first.is_alias_of(second));
  }

  /// Whether nothing else refers to a result or to its memory, as is usual.
  static bool is_unshared(const IValue& result) {
    if (!result.isTensor() || result.toTensor().use_count() != 1) return false;
    return result.toTensor().unsafeGetTensorImpl()->unsafe_storage().unique();
  }

  bool results_are_unshared() const {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (op_.results[i].same_as != kNone || !is_unshared(results_[i])) return false;
    }
    return true;
  }

  OPWRIGHT_COLD void check_aliasing() {
    const GivenTensors given(self_, arguments_);
    ParamTensors returned;
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      if (result.same_as != kNone) {
        if (results_[i].toTensor().is_same(arguments_[result.same_as].toTensor())) continue;
        fail({"the kernel must return its argument ", op_.arguments[result.same_as].name});
      }
      if (self_.mutates) detach_returned_argument(given, results_[i]);
      for (const at::Tensor& tensor : TensorsIn(results_[i])) {
        if (!tensor.defined()) continue;
        for (const auto& [param, other] : given) {
          if (share_storage(tensor, other)) aliased(result, "argument", param);
        }
        for (const auto& [param, other] : returned) {
          if (share_storage(tensor, other)) aliased(result, "result", param);
        }
        returned.push_back({result, tensor});
      }
    }
  }

  /// The schema of a function that returns a mutated argument by value promises a new tensor.
  OPWRIGHT_COLD static void detach_returned_argument(const GivenTensors& given, IValue& result) {
    result = map_tensors(result, [&](const at::Tensor& tensor) {
      for (const auto& [param, input] : given) {
        if (param.mutated && input.is_same(tensor)) return tensor.clone();
      }
      return tensor;
    });
  }

  [[noreturn]] OPWRIGHT_COLD static void aliased(const Param& result, const char* kind,
                                                 const Param& other) {
    fail({"the result ", result.name, " shares memory with the ", kind, " ", other.name,
          ", so a compiled graph could overwrite one through the other. Return a clone()"});
  }

  OPWRIGHT_GLUE void check_promises() {
    if (op_.portable()) return check_contract();
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      if (result.fake_like == kNone) continue;
      const at::Tensor& model = arguments_[result.fake_like].toTensor();
      conform(i, model.sizes(), dtype_of_rule(result, model));
    }
  }

  OPWRIGHT_COLD void check_contract() {
    const Contract contract(op_, arguments_);
    const Kernel& typed = select_kernel(op_, /*device=*/{}, contract.dtypes());
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      conform(i, contract.sizes_of(result), kScalarTypes[typed.dtype(result)]);
    }
  }

  /// Gives a result the layout that the fake has, and throws if it differs in more than that.
  OPWRIGHT_GLUE void conform(size_t index, c10::IntArrayRef sizes, at::ScalarType dtype) {
    at::Tensor& tensor = results_[index].toTensor();
    if (!is_plain(tensor) || !tensor.sizes().equals(sizes) || tensor.scalar_type() != dtype ||
        tensor.device() != device_) {
      broken_promise(op_.results[index], tensor, sizes, dtype);
    }
    if (!tensor.is_contiguous() || tensor.storage_offset() != 0) tensor = contiguous_copy(tensor);
  }

  [[noreturn]] OPWRIGHT_COLD void broken_promise(const Param& result, const at::Tensor& tensor,
                                                 c10::IntArrayRef sizes,
                                                 at::ScalarType dtype) const {
    const std::string got =
        !is_plain(tensor) ? "no dense tensor"
                          : concat({dtype_name(tensor.scalar_type()), " ",
                                    sizes_text(tensor.sizes()), " on ", tensor.device().str()});
    fail({"the kernel's result ", result.name, " is not what the fake promises\n  expected  ",
          dtype_name(dtype), " ", sizes_text(sizes), " on ", device_.str(), "\n  got       ", got});
  }

  const Operator& self_;
  const Op& op_;
  const Kernel& kernel_;
  c10::Device device_;
  IValue* arguments_ = nullptr;
  Results results_;
  WriteBacks write_backs_;
};

OPWRIGHT_GLUE inline void run_aten(const Operator& self, const Kernel& kernel, c10::Device device,
                                   Stack& stack) {
  AtenCall(self, kernel, device).run(stack);
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
