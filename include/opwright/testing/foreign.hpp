// Describes an op that opwright has not registered, from its schema, so that it can be checked.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

class ForeignOp {
 public:
  explicit ForeignOp(const DispatcherName& name)
      : op_(described(name.handle)), self_(op_, running_hub(), Names::shared, nullptr) {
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
      default: return {has_tensors_inside(type) ? OPWRIGHT_KIND_CONTAINER : OPWRIGHT_KIND_OBJECT};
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

  static bool has_tensors_inside(const c10::TypePtr& type) {
    return type->kind() == c10::TypeKind::TensorType ||
           std::ranges::any_of(type->containedTypes(), &has_tensors_inside);
  }

  /// As it would be after a port with `.as_is()`, so that both get the same checks.
  static Op described(const c10::OperatorHandle& handle) {
    const c10::FunctionSchema& schema = handle.schema();
    static constexpr opwright_signature kNotPortable{};
    Op op;
    op.name = schema.name();
    op.overload = schema.overload_name();
    op.signature = &kNotPortable;
    op.registry = &Registry::local().exported();
    op.as_is = true;
    op.arguments = params_of(schema.arguments(), /*are_results=*/false);
    op.results = params_of(schema.returns(), /*are_results=*/true);
    if (handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
        !handle.hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      op.mode = Op::Mode::composite;
    }
    return op;
  }

  Op op_;
  TorchOp self_;
};

}  // namespace harness
OPWRIGHT_END_DETAIL
