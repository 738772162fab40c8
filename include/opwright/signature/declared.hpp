// What OPWRIGHT_KERNEL and OPWRIGHT_OP have in common.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Calls a declared op with arguments of the given types. <opwright/torch.hpp> defines it.
template <class Op, class... Args>
struct Caller;

/// The base of what the macros declare.
template <class Op>
struct Callable {  // NOLINT(bugprone-crtp-constructor-accessibility): ops are aggregates.
  /// With <opwright/torch.hpp>: calls the op through PyTorch's dispatcher. Arguments that are left
  /// out take their defaults.
  template <class... Args>
  auto operator()(Args&&... args) const {
    return Caller<Op, Args...>::call(static_cast<Args&&>(args)...);
  }
};

template <class Op>
concept Declared = std::derived_from<Op, Callable<Op>>;

}  // namespace detail
OPWRIGHT_END_NAMESPACE

#define OPWRIGHT_DETAIL_DESCRIBE(id, ...)                                                        \
  [[maybe_unused]] static constexpr ::std::string_view name = #id;                               \
  [[maybe_unused]] static constexpr ::std::string_view text = OPWRIGHT_DETAIL_TEXT(__VA_ARGS__); \
  [[maybe_unused]] static constexpr const char* file = __FILE__;                                 \
  [[maybe_unused]] static constexpr ::std::uint32_t line = __LINE__;
