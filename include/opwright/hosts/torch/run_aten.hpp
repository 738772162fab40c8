// Runs an ATen kernel or fake, and holds it to what the schema and the fake rule promise.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include <opwright/hosts/torch/arguments.hpp>
#include <opwright/hosts/torch/contract.hpp>
#include <opwright/hosts/torch/function.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

using Results = c10::SmallVector<IValue, 4>;

/// Calls the function, and sets one value for each result of the op.
inline void call_function(const Op& op, const Kernel& kernel, IValue* arguments, IValue* results) {
  try {
    reinterpret_cast<Thunk>(kernel.option->function)(kernel.option->data, arguments, results);
  } catch (const ArgumentError& error) {
    fail({op.arguments[error.position()].name, ": ", error.what()});
  }
}

/// Ends a call. An inner op leaves out the results that are arguments.
inline void replace_arguments(const Operator& self, Stack& stack, Results& results) {
  self.drop_arguments(stack);
  for (size_t i = 0; i < results.size(); ++i) {
    if (self.wrapped && self.op.results[i].same_as != kNone) continue;
    stack.push_back(std::move(results[i]));
  }
}

/// Runs a function on the stack as it is, for a body that PyTorch sees through.
OPWRIGHT_COLD inline void run_unguarded(const Operator& self, const Kernel& kernel, Stack& stack) {
  Results results(self.op.results.size());
  call_function(self.op, kernel, self.arguments(stack), results.data());
  replace_arguments(self, stack, results);
}

OPWRIGHT_COLD inline at::ScalarType dtype_of_rule(const Param& result, const at::Tensor& model) {
  if (!model.defined()) fail({"the result ", result.name, " is to be like a tensor that is None"});
  if (result.fake_dtype.empty()) return model.scalar_type();
  return static_cast<at::ScalarType>(size_literal(result.fake_dtype));
}

/// The fake kernel of an ATen op that has a rule for each result.
OPWRIGHT_COLD inline void run_fake_rules(const Operator& self, Stack& stack) {
  Stack results;
  for (const Param* result : self.fresh) {
    const at::Tensor& model = self.arguments(stack)[result->fake_like].toTensor();
    results.emplace_back(meta_tensor(model.sym_sizes(), dtype_of_rule(*result, model)));
  }
  self.drop_arguments(stack);
  for (IValue& result : results) stack.push_back(std::move(result));
}

class AtenCall {
 public:
  AtenCall(const Operator& self, const Kernel& kernel, c10::Device device)
      : self_(self),
        op_(self.op),
        kernel_(kernel),
        device_(device),
        results_(self.op.results.size()) {}

  void run(Stack& stack) {
    arguments_ = self_.arguments(stack);
    // Other ops honour strides. But the body must see the same layout as any other kernel or fake.
    if (op_.mode != Op::Mode::any_device || op_.kernels.size() > 1) make_contiguous();
    if (self_.mutates) note_mutated();
    call_without_autocast();
    if (self_.mutates) check_mutated();
    for (size_t i = 0; i < results_.size(); ++i) check_aliasing(i);
    if (!device_.is_meta()) check_promises();

    write_backs_.commit();
    replace_arguments(self_, stack, results_);
  }

 private:
  struct Mutated {
    const Param* param;
    at::Tensor tensor;
    SizeVector<int64_t> sizes;
    SizeVector<int64_t> strides;
  };

  /// A compiled graph runs without autocast, and must give the same dtypes.
  void call_without_autocast() {
    std::optional<c10::impl::ExcludeDispatchKeyGuard> off;
    const c10::DispatchKeySet excluded = c10::impl::tls_local_dispatch_key_set().excluded_;
    if (!excluded.isSupersetOf(c10::autocast_dispatch_keyset)) {
      off.emplace(c10::autocast_dispatch_keyset);
    }
    call_function(op_, kernel_, arguments_, results_.data());
  }

  void make_contiguous() {
    bool ready = !device_.is_meta();
    self_.for_each_argument(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      ready = ready && (param.strided || !is_plain(tensor) || tensor.is_contiguous());
    });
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

  void note_mutated() {
    if (device_.is_meta()) return;
    self_.for_each_argument(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      if (!param.mutated) return;
      mutated_.push_back({&param, tensor, SizeVector<int64_t>(tensor.sizes()),
                          SizeVector<int64_t>(strides_of(tensor))});
    });
  }

  static c10::IntArrayRef strides_of(const at::Tensor& tensor) {
    return is_plain(tensor) ? tensor.strides() : c10::IntArrayRef();
  }

  // Callers would miss these changes, or see them only in eager mode.
  void check_mutated() const {
    if (device_.is_meta()) return;
    const Mutated* before = mutated_.begin();
    self_.for_each_argument(arguments_, [&](const Param& param, const at::Tensor& tensor) {
      if (!param.mutated) return;
      if (before == mutated_.end() || !tensor.is_same(before->tensor)) assigned(param);
      if (!tensor.sizes().equals(before->sizes)) {
        fail({"the kernel resizes ", param.name, " from ", sizes_text(before->sizes), " to ",
              sizes_text(tensor.sizes()), ", but an op may change only its elements"});
      }
      if (!strides_of(tensor).equals(before->strides)) {
        fail({"the kernel restrides ", param.name, ", but an op may change only its elements"});
      }
      ++before;
    });
    if (before != mutated_.end()) assigned(*before->param);
  }

  [[noreturn]] OPWRIGHT_COLD static void assigned(const Param& param) {
    fail({"the kernel assigns another tensor to ", param.name, ". Write into it with copy_"});
  }

  static bool share_storage(const at::Tensor& a, const at::Tensor& b) {
    const c10::Storage& first = a.unsafeGetTensorImpl()->unsafe_storage();
    const c10::Storage& second = b.unsafeGetTensorImpl()->unsafe_storage();
    return a.is_same(b) || (first && second && first.is_alias_of(second));
  }

  void check_aliasing(size_t index) {
    const Param& result = op_.results[index];
    if (result.same_as != kNone) {
      if (results_[index].toTensor().is_same(arguments_[result.same_as].toTensor())) return;
      fail({"the kernel must return its argument ", op_.arguments[result.same_as].name});
    }
    if (self_.mutates) detach_returned_argument(results_[index]);
    for_each_tensor(results_[index], [&](const at::Tensor& tensor) {
      if (!tensor.defined()) return;
      self_.for_each_argument(arguments_, [&](const Param& param, const at::Tensor& input) {
        if (share_storage(tensor, input)) aliased(result, "argument", param);
      });
      for (const auto& [param, other] : returned_) {
        if (share_storage(tensor, *other)) aliased(result, "result", *param);
      }
      if (results_.size() > 1 || !results_[0].isTensor()) returned_.emplace_back(&result, &tensor);
    });
  }

  /// The schema of a function that returns a mutated argument by value promises a new tensor.
  OPWRIGHT_COLD void detach_returned_argument(IValue& result) const {
    result = map_tensors(result, [&](const at::Tensor& tensor) {
      bool returned = false;
      self_.for_each_argument(arguments_, [&](const Param& param, const at::Tensor& input) {
        returned = returned || (param.mutated && input.is_same(tensor));
      });
      return returned ? tensor.clone() : tensor;
    });
  }

  [[noreturn]] OPWRIGHT_COLD static void aliased(const Param& result, const char* kind,
                                                 const Param& other) {
    fail({"the result ", result.name, " shares memory with the ", kind, " ", other.name,
          ", so a compiled graph could overwrite one through the other. Return a clone()"});
  }

  void check_promises() {
    if (op_.portable()) return check_contract();
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      if (result.fake_like == kNone) continue;
      const at::Tensor& model = arguments_[result.fake_like].toTensor();
      const bool plain = result.fake_dtype.empty() && model.defined();
      conform(i, model.sizes(), plain ? model.scalar_type() : dtype_of_rule(result, model));
    }
  }

  OPWRIGHT_COLD void check_contract() {
    const Contract<int64_t> contract(op_, arguments_);
    const Kernel& typed = select_kernel(op_, /*device=*/{}, contract.dtypes());
    for (size_t i = 0; i < results_.size(); ++i) {
      const Param& result = op_.results[i];
      conform(i, contract.sizes_of(result), kScalarTypes[typed.dtype(result)]);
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
  c10::SmallVector<Mutated, 2> mutated_;
  c10::SmallVector<std::pair<const Param*, const at::Tensor*>, 4> returned_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
