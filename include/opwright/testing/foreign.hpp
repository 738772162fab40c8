// Describes an op that opwright has not registered, from its schema, so that it can be checked.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

class ForeignOp {
 public:
  /// If any tensor of `sample` requires grad, the others are taken to have no gradient.
  ForeignOp(const DispatcherName& name, const Stack& sample)
      : op_(described(name.handle.schema(), sample)),
        self_(op_, running_hub(), Names::shared, nullptr) {
    self_.inner = Callee(name);
  }

  const TorchOp& self() const { return self_; }

 private:
  static TypeCode type_of(const c10::TypePtr& type) {
    if (type->kind() == c10::TypeKind::TensorType) return {};
    if (const auto optional = type->cast<c10::OptionalType>()) {
      return type_of(optional->getElementType()).wrapped(OPWRIGHT_OPTIONAL);
    }
    if (const auto list = type->cast<c10::ListType>()) {
      return type_of(list->getElementType()).wrapped(OPWRIGHT_LIST);
    }
    switch (type->kind()) {
      case c10::TypeKind::IntType:
      case c10::TypeKind::SymIntType: return {OPWRIGHT_KIND_INTEGER};
      case c10::TypeKind::FloatType: return {OPWRIGHT_KIND_REAL};
      case c10::TypeKind::BoolType: return {OPWRIGHT_KIND_BOOLEAN};
      case c10::TypeKind::StringType: return {OPWRIGHT_KIND_STRING};
      case c10::TypeKind::NumberType: return {OPWRIGHT_KIND_SCALAR};
      case c10::TypeKind::ScalarTypeType: return {OPWRIGHT_KIND_DTYPE};
      default: return {OPWRIGHT_KIND_OBJECT};
    }
  }

  static std::vector<Param> params_of(const std::vector<c10::Argument>& all, bool are_results) {
    std::vector<Param> params;
    for (const c10::Argument& each : all) {
      Param& param = params.emplace_back();
      param.index = params.size() - 1;
      param.name = each.name();
      if (param.name.empty()) param.name = all.size() == 1 ? "out" : concat({"out", param.index});
      param.type = type_of(each.real_type());
      param.has_alias_mark = each.alias_info() != nullptr;
      param.mutated = !are_results && param.has_alias_mark && each.alias_info()->isWrite();
    }
    return params;
  }

  static bool requires_grad(const IValue& value) {
    return std::ranges::any_of(TensorsIn(value), [](const at::Tensor& tensor) {
      return tensor.defined() && tensor.requires_grad();
    });
  }

  static Op described(const c10::FunctionSchema& schema, const Stack& sample) {
    static constexpr opwright_signature kNotPortable{};
    Op op;
    op.name = schema.name();
    op.overload = schema.overload_name();
    op.signature = &kNotPortable;
    op.registry = &Registry::local().exported();
    op.as_is = true;
    op.arguments = params_of(schema.arguments(), /*are_results=*/false);
    op.results = params_of(schema.returns(), /*are_results=*/true);
    for (size_t i = 0; i < sample.size() && std::ranges::any_of(sample, requires_grad); ++i) {
      op.arguments.at(i).differentiable = requires_grad(sample[i]);
    }
    return op;
  }

  Op op_;
  TorchOp self_;
};

inline bool has_kernel_for_any(const TorchOp& self, std::initializer_list<c10::DispatchKey> keys) {
  return std::ranges::any_of(
      keys, [&](c10::DispatchKey key) { return self.inner.handle().hasKernelForDispatchKey(key); });
}

}  // namespace harness
OPWRIGHT_END_DETAIL
