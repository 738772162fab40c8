// The parameters of a portable kernel: how each is described, and rebuilt from the C interface.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <opwright/abi.h>
#include <opwright/kernel/list.hpp>
#include <opwright/kernel/random.hpp>
#include <opwright/kernel/summing.hpp>
#include <opwright/kernel/view.hpp>
#include <opwright/signature/erase.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class T>
concept ViewType = requires { typename T::Plain; };

template <class T>
concept OptionalView =
    ViewType<typename T::value_type> && std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept ViewList =
    ViewType<typename T::value_type> && std::same_as<T, List<typename T::value_type>>;

template <class T>
concept HoldsViews = ViewType<T> || OptionalView<T> || ViewList<T>;

template <class T>
concept HoldsSums = T::kIsSummed || T::value_type::kIsSummed;

/// Describes the parameters of a portable kernel to Signature.
struct PortableStyle {
  static constexpr bool kPortable = true;

  template <class Param>
  static constexpr ParamType of() {
    using T = std::remove_cvref_t<Param>;
    constexpr bool kTakesValue = std::is_convertible_v<T, Param>;
    if constexpr (ViewType<T>) {
      return {kTakesValue, {}, T::kFlags, T::Shape::text};
    } else if constexpr (HoldsViews<T>) {
      ParamType type = of<typename T::value_type>();
      type.supported = kTakesValue;
      type.code = type.code.wrapped(ViewList<T> ? OPWRIGHT_LIST : OPWRIGHT_OPTIONAL);
      return type;
    } else if constexpr (std::same_as<T, Random>) {
      return {kTakesValue, TypeCode().wrapped(OPWRIGHT_OPTIONAL), OPWRIGHT_PARAM_SEED, "2"};
    } else if constexpr (Supported<T>) {
      constexpr TypeCode kCode = Type<T>::code;
      return {kTakesValue && !kCode.holds_tensors() && kCode.kind <= OPWRIGHT_KIND_STRING, kCode};
    } else {
      return {};
    }
  }
};

template <class T>
constexpr uint8_t view_dtype() {
  if constexpr (ViewType<T>) {
    return kDType<typename T::value_type>;
  } else if constexpr (HoldsViews<T>) {
    return view_dtype<typename T::value_type>();
  } else {
    return std::same_as<T, Random> ? OPWRIGHT_INT32 : OPWRIGHT_NO_DTYPE;
  }
}

/// 0 for a parameter that is no single view.
template <class T>
constexpr size_t view_rank() {
  if constexpr (requires { T::Shape::rank; }) {
    return T::Shape::rank;
  } else if constexpr (OptionalView<T>) {
    return view_rank<typename T::value_type>();
  } else {
    return 0;
  }
}

/// Unsigned, because expanded tensors can be large enough to overflow a sum of these.
template <class T>
uint64_t elements_in([[maybe_unused]] const opwright_value& value) {
  uint64_t count = 0;
  if constexpr (ViewList<T>) {
    for (int64_t k = 0; k < value.count; ++k) count += static_cast<uint64_t>(value.items[k].count);
  } else if constexpr (HoldsViews<T>) {
    count = static_cast<uint64_t>(value.count);
  }
  return count;
}

/// For a parameter that holds no view.
template <class T>
T from_value(const opwright_value& value) {
  if constexpr (std::same_as<T, Random>) {
    return Random(static_cast<const int32_t*>(value.data));
  } else if constexpr (Converted<T>) {
    return Convert<T>::from(from_value<typename Convert<T>::As>(value));
  } else if constexpr (OptionalType<T>) {
    if (value.present == 0) return std::nullopt;
    return from_value<std::remove_const_t<typename T::value_type>>(value);
  } else if constexpr (ListType<T>) {
    return make_list<T>(static_cast<size_t>(value.count), [&](size_t i) {
      return from_value<typename T::value_type>(value.items[i]);
    });
  } else if constexpr (StringType<T>) {
    return T(value.characters, static_cast<size_t>(value.count));
  } else if constexpr (std::same_as<T, bool>) {
    return value.integer != 0;
  } else if constexpr (Integer<T>) {
    return narrow<T>(value.integer);
  } else {
    return narrow<T>(value.real);
  }
}

/// Makes the arguments of one call from its values.
template <class Context>
class KernelArguments {
 public:
  /// `elements` is the size of all the call's tensors together.
  KernelArguments(const opwright_signature& signature, const opwright_value* values,
                  const Context& ctx, int64_t elements)
      : signature_(signature), values_(values), ctx_(ctx), elements_(elements) {}

  template <class T>
    requires(!ViewList<T>)
  T make(size_t position) const {
    const opwright_value& value = values_[position];
    if constexpr (ViewType<T>) {
      return view_of<T>(value, position);
    } else if constexpr (OptionalView<T>) {
      if (value.present == 0) return std::nullopt;
      return view_of<std::remove_const_t<typename T::value_type>>(value, position);
    } else {
      try {
        return from_value<T>(value);
      } catch (const std::exception& error) {
        throw ArgumentError(position, error.what());
      }
    }
  }

  /// The list points into `table`, a temporary that lasts as long as the caller's statement.
  template <ViewList T>
  T make(size_t position, std::vector<typename T::value_type>&& table = {}) const {
    const opwright_value& list = values_[position];
    for (int64_t k = 0; k < list.count; ++k) {
      table.push_back(view_of<typename T::value_type>(list.items[k], position, k));
    }
    return {table.data(), ctx_.on_device(table), list.count};
  }

 private:
  /// `item` is its place in a list, if it is in one.
  template <class T>
  T view_of(const opwright_value& value, [[maybe_unused]] size_t position,
            [[maybe_unused]] int64_t item = -1) const {
    auto* data = static_cast<typename T::element_type*>(value.data);
    T tensor{{typename T::Plain(data, value.sizes, value.strides)}};
#ifdef OPWRIGHT_DEBUG
    if constexpr (requires { tensor.label; }) {
      std::string name(view(signature_.params[position].name));
      if (name.empty()) name = concat({"parameter ", position});
      if (item >= 0) append(name, {"[", item, "]"});
      tensor.label = {view(signature_.name), name};
    }
#endif
    if constexpr (HoldsSums<T>) {
      Summing::start(ctx_, tensor, item < 0 ? elements_ : elements_ / values_[position].count);
    }
    return tensor;
  }

  const opwright_signature& signature_;
  const opwright_value* values_;
  const Context& ctx_;
  int64_t elements_;
};

/// Writes the sums of an argument to its tensors, if it is `summed`.
template <class T>
void finish_sums([[maybe_unused]] const auto& ctx, [[maybe_unused]] const T& argument) {
  if constexpr (HoldsSums<T> && ViewList<T>) {
    for (const auto& item : argument) Summing::finish(ctx, item);
  } else if constexpr (HoldsSums<T> && OptionalView<T>) {
    if (argument) Summing::finish(ctx, *argument);
  } else if constexpr (HoldsSums<T>) {
    Summing::finish(ctx, argument);
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
