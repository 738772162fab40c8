// The ready-made rule for an ATen op's fake.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <opwright/hosts/torch/api/function.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

struct Like {
  std::string_view argument;
  std::optional<at::ScalarType> dtype;
};

template <>
struct HostPart<Like> {
  static void add_fake(Declaration* to, const Like& rule) {
    add_option(to, OPWRIGHT_OPTION_FAKE_LIKE, rule.argument,
               rule.dtype ? concat({static_cast<int>(*rule.dtype)}) : std::string());
  }
};

}  // namespace detail

/// For `.fake()`: a contiguous result with the sizes of `argument`, and its dtype unless one is
/// given. Every real result is checked against the rule.
inline detail::Like like(std::string_view argument,
                         std::optional<at::ScalarType> dtype = std::nullopt) {
  return {argument, dtype};
}

OPWRIGHT_END_NAMESPACE
