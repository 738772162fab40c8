// Reads the attributes of a custom call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include <opwright/call/attribute.hpp>
#include <opwright/hosts/xla/api.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

// The attributes that are no arguments.
inline constexpr std::string_view kOwnPrefix = "opwright_";
inline constexpr std::string_view kOpAttribute = "opwright_op";
inline constexpr std::string_view kLibraryAttribute = "opwright_library";
inline constexpr std::string_view kOperandsAttribute = "opwright_operands";

class Attributes {
 public:
  explicit Attributes(const AttributeList& attributes) : all_(attributes) {}

  std::optional<std::string_view> find_string(std::string_view name) const {
    for (int64_t i = 0; i < all_.size; ++i) {
      if (text(all_.names[i]) == name) return string_at(i);
    }
    return std::nullopt;
  }

  /// Calls `visit(index, value)` for each argument of `op` that an attribute gives.
  template <class Visit>
  void for_each_argument(const Op& op, const Visit& visit) const {
    for (int64_t i = 0; i < all_.size; ++i) {
      std::string_view name = text(all_.names[i]);
      const bool is_literal = name.ends_with(kLiteralSuffix);
      if (is_literal) name.remove_suffix(kLiteralSuffix.size());
      const size_t index = find_param(op.arguments, name);
      if (index != kNone) {
        const Param& param = op.arguments[index];
        visit(index, is_literal ? literal_argument(param, string_at(i)) : argument_at(i, param));
      } else if (!name.starts_with(kOwnPrefix)) {
        fail({"the attribute ", name, " is none of the arguments ", names_of(op.arguments)});
      }
    }
  }

 private:
  static std::string_view text(const Bytes* span) { return {span->data, span->size}; }

  std::string_view string_at(int64_t i) const {
    if (all_.types[i] != AttributeType::string) {
      fail({"the attribute ", text(all_.names[i]), " must be a string"});
    }
    return text(static_cast<const Bytes*>(all_.items[i]));
  }

  Value argument_at(int64_t i, const Param& param) const {
    switch (all_.types[i]) {
      case AttributeType::string: return string_argument(param, string_at(i));
      case AttributeType::scalar: {
        const auto& scalar = *static_cast<const Scalar*>(all_.items[i]);
        return numeric_argument(param, {kDataTypes.from_host(scalar.dtype), scalar.value, 1, 0});
      }
      case AttributeType::array: {
        const auto& array = *static_cast<const Array*>(all_.items[i]);
        return numeric_argument(param,
                                {kDataTypes.from_host(array.dtype), array.data, array.size, 1});
      }
      default: wrong_attribute(param, {"a dictionary"});
    }
  }

  const AttributeList& all_;
};

}  // namespace xla
OPWRIGHT_END_DETAIL
