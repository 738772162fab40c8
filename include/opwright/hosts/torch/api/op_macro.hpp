// The macro that declares an ATen op, and the ready-made rule for its fake.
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

// Takes the place of a parameter list's opening parenthesis, so that a tag can come first.
#define OPWRIGHT_DETAIL_REST_OF_LIST(...) __VA_OPT__(, ) __VA_ARGS__)

/// Declares the ATen op `name`. Its body follows, and is the CPU kernel.
///
///     OPWRIGHT_OP(twice, (const at::Tensor& x) -> at::Tensor) { return x * 2; }
#define OPWRIGHT_OP(name, ...) OPWRIGHT_DETAIL_OP(name, __VA_ARGS__)

// The parts have the same roles as in OPWRIGHT_KERNEL.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define OPWRIGHT_DETAIL_OP(id, ...)                                            \
  struct opwright_tag_##id {};                                                 \
  OPWRIGHT_DETAIL_BEGIN_UNUSED                                                 \
  namespace {                                                                  \
  struct opwright_op_##id : ::opwright::detail::Callable<opwright_op_##id> {   \
    OPWRIGHT_DETAIL_DESCRIBE(id, __VA_ARGS__)                                  \
    template <class>                                                           \
    [[maybe_unused]] static auto signature __VA_ARGS__;                        \
    template <class... Args, class Tag = opwright_tag_##id>                    \
    static decltype(auto) run(Args&&... args) {                                \
      return opwright_body(Tag{}, static_cast<Args&&>(args)...);               \
    }                                                                          \
  };                                                                           \
  }                                                                            \
  OPWRIGHT_DETAIL_END_UNUSED                                                   \
  [[maybe_unused]] static constexpr opwright_op_##id id{};                     \
  [[maybe_unused]] static auto opwright_body(opwright_tag_##id                 \
                                             OPWRIGHT_DETAIL_REST_OF_LIST __VA_ARGS__
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
