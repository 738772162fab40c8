// The arguments of a call from C++.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/match.hpp>
#include <opwright/call/values.hpp>
#include <opwright/hosts/dlpack/array.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE {

/// One argument: a DLTensor, DLManagedTensor, DLManagedTensorVersioned or Array, which it borrows;
/// a number, bool or string; a vector of any of those; or `std::nullopt`. A dtype is given by its
/// name.
class OPWRIGHT_VISIBLE Argument {
  using Kind = detail::Value::Kind;

 public:
  // NOLINTBEGIN(google-explicit-constructor): a call lists its arguments as they are.
  template <class Tensor>
    requires detail::dl::AnyTensor<Tensor> || detail::dl::AnyManaged<Tensor>
  Argument(const Tensor& tensor) {
    try {
      arrays_.emplace_back(tensor);
    } catch (const Error& error) {
      fault_ = error.what();
    }
  }
  Argument(const Array& array) : Argument(array.borrow<detail::dl::Tensor>()) {}
  Argument(std::nullopt_t /*none*/) {}
  Argument(std::same_as<bool> auto flag) {
    value_.kind = Kind::boolean;
    value_.integer = flag ? 1 : 0;
  }
  Argument(detail::Integer auto integer) {
    value_.kind = Kind::integer;
    value_.integer = static_cast<int64_t>(integer);
    if (integer > 0 && value_.integer < 0) fault_ = "it does not fit in 64 signed bits";
  }
  Argument(std::floating_point auto real) {
    value_.kind = Kind::real;
    value_.real = static_cast<double>(real);
  }
  template <std::convertible_to<std::string_view> Text>
  Argument(const Text& text) {
    value_.kind = Kind::string;
    value_.text = std::string_view(text);
  }
  template <class T>
  Argument(const std::vector<T>& items) {
    value_.kind = Kind::list;
    for (const T& item : items) {
      Argument converted(item);
      if (!converted.fault_.empty()) fault_ = converted.fault_;
      if (!converted.arrays_.empty()) {
        if (converted.value_.kind == Kind::list) fault_ = "no op takes lists of lists of arrays";
        arrays_.push_back(converted.arrays_[0]);
      } else {
        value_.items.push_back(std::move(converted.value_));
      }
    }
  }
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Function;
  friend Argument named(std::string_view name, Argument value);

  detail::Operand operand(const detail::Op& op, const detail::Param& param,
                          detail::ValueStore& store, detail::TensorLists& lists) const {
    if (!fault_.empty()) detail::wrong_call(op, {param.name, ": ", fault_});
    const bool is_list = value_.kind == Kind::list;
    if (param.is_tensor_list() && is_list && value_.items.empty()) {
      return lists.add(param, arrays_.size(), [&](size_t k) { return arrays_[k].describe(); });
    }
    if (arrays_.empty()) return {param, convert(value_, op, param, param.type, store)};
    if (!param.type.holds_tensors() || param.is_tensor_list() || is_list) {
      detail::wrong_type(op, param, param.type, is_list ? "a list of arrays" : "an array");
    }
    return {param, arrays_[0].describe()};
  }

  static opwright_value convert(const detail::Value& value, const detail::Op& op,
                                const detail::Param& param, detail::TypeCode type,
                                detail::ValueStore& store) {
    if (value.kind == Kind::none && type.is_optional()) return {};
    type = type.required();
    const auto require = [&](bool fits, const char* got) {
      if (!fits) detail::wrong_type(op, param, type, got);
    };
    switch (value.kind) {
      case Kind::none: require(false, "std::nullopt"); break;
      case Kind::boolean: require(type.is(OPWRIGHT_KIND_BOOLEAN), "a bool"); break;
      case Kind::real: require(type.is(OPWRIGHT_KIND_REAL), "a floating-point number"); break;
      case Kind::string:
      case Kind::constant:
        require(type.is(OPWRIGHT_KIND_STRING) || type.is(OPWRIGHT_KIND_DTYPE), "a string");
        break;
      case Kind::integer:
        if (type.is(OPWRIGHT_KIND_REAL))
          return detail::real_value(static_cast<double>(value.integer));
        require(type.is(OPWRIGHT_KIND_INTEGER), "an integer");
        break;
      case Kind::list:
        require(type.is_list(), "a list");
        return store.list(value.items.size(), [&](size_t i) {
          return convert(value.items[i], op, param, type.unwrapped(), store);
        });
    }
    return store.from(value);
  }

  std::string name_;
  std::vector<detail::dl::Borrowed> arrays_;  // One, unless the value is a list.
  detail::Value value_;
  std::string fault_;  // Reported by the call, which knows the op and the parameter.
};

/// A keyword argument, as in `scale_add(x, y, named("alpha", 2.0))`.
inline Argument named(std::string_view name, Argument value) {
  value.name_ = name;
  return value;
}

}  // namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE
OPWRIGHT_END_NAMESPACE
