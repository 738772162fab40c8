// Library blocks, where ops are defined.
#pragma once

#include <cstddef>
#include <exception>
#include <string_view>
#include <type_traits>

#include <opwright/define/definition.hpp>
#include <opwright/signature/arg.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// An op's name, and the place where it was written. No default argument can follow a pack, so the
/// conversion notes the place.
struct NameHere {
  template <Text Name>
  NameHere(const Name& text, Place at = Place())  // NOLINT(google-explicit-constructor)
      : name(text), place(at) {}

  std::string_view name;
  Place place;
};

/// One of the `arg`s and `kw_only`s of a definition.
inline void add_arg(Declaration* to, const arg& named) {
  add_option(to, OPWRIGHT_OPTION_ARG, named.name);
}
inline void add_arg(Declaration* to, const ArgWithDefault& named) {
  add_option(to, OPWRIGHT_OPTION_ARG, named.name, named.default_text);
}
inline void add_arg(Declaration* to, kw_only /*mark*/) {
  add_option(to, OPWRIGHT_OPTION_KEYWORD_ONLY);
}

template <class Kernel, class... Args>
auto define_op(Block& block, NameHere name, const Kernel& kernel, const Args&... args) {
  using Signature = SignatureOf<Kernel>;
  Signature::template require_defaults<(0 + ... + std::is_same_v<Args, ArgWithDefault>)>();
  Declaration* op = block.declare(OPWRIGHT_DEFINITION, name.name, &Signature::value, name.place);
  (add_arg(op, args), ...);
  return Definer::start(block, op, kernel);
}

template <auto Function, class... Args>
auto define_function(Block& block, NameHere name, const Args&... args) {
  if constexpr (PortableKernel<FunctionKernel<Function>>) {
    static_assert(std::is_void_v<typename FunctionTraits<decltype(Function)>::Result>,
                  "opwright: a portable kernel returns void. Its results are its Out parameters");
    return define_op(block, name, FunctionKernel<Function>{}, args...);
  } else {
    return define_op(block, name, Function, args...);
  }
}

}  // namespace detail

/// The `m` of a library block: defines ops in one namespace.
class Library {
 public:
  /// Made by OPWRIGHT_LIBRARY and `define`.
  explicit Library(detail::Block& block) : block_(&block) {}

  /// Defines an op that OPWRIGHT_KERNEL or OPWRIGHT_OP declared. `args` are `arg`s and `kw_only`.
  template <class Op, class... Args>
  auto def(const Op& op, const Args&... args) const {
    static_assert(detail::Declared<Op>,
                  "opwright: m.def(op) takes what OPWRIGHT_OP or OPWRIGHT_KERNEL declares. For a "
                  "plain function, write m.def<&function>(\"name\", ow::arg(\"x\")...)");
    if constexpr (detail::Declared<Op>) {
      return detail::define_op(*block_, {Op::name, detail::Place(Op::file, Op::line)}, op, args...);
    } else {
      return impl("");
    }
  }

  /// Defines an existing function as the op `name`: an ATen function, or a portable one whose first
  /// parameter is a Context.
  template <auto Function, class... Args>
  auto def(detail::NameHere name, const Args&... args) const {
    return detail::define_function<Function>(*block_, name, args...);
  }

  /// Adds kernels or options to an op that any file of this library defines.
  detail::Definition<> impl(detail::NameHere name) const {  // NOLINT(modernize-use-nodiscard)
    return {block_, block_->declare(OPWRIGHT_EXTENSION, name.name, nullptr, name.place), {}};
  }

 private:
  detail::Block* block_;
};

namespace detail {

/// Runs a block at load time, where an exception would abort the process.
OPWRIGHT_OUT_OF_LINE inline bool run_static_block(const char* space, void (*body)(Library&),
                                                  Place place = Place()) noexcept {
  Block block(space);
  try {
    Library library(block);
    body(library);
  } catch (const std::exception& error) {
    block.abandon(error.what(), place);
  } catch (...) {
    block.abandon("the library block threw something that is not a std::exception", place);
  }
  block.publish();
  Registry::local().finish_block();
  return true;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE

/// Defines ops in the namespace `space` when the binary is loaded. Any number of blocks, files and
/// libraries can share a namespace. Errors are printed, and `definition_errors()` lists them.
///
///     OPWRIGHT_LIBRARY(demo, m) { m.def(twice).dtypes<float>(); }
#define OPWRIGHT_LIBRARY(space, m) \
  OPWRIGHT_DETAIL_BEGIN_COUNTER    \
  OPWRIGHT_DETAIL_LIBRARY(#space, m, OPWRIGHT_DETAIL_JOIN(opwright_block_, __COUNTER__))

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPWRIGHT_DETAIL_LIBRARY(space, m, block)                         \
  static void block(::opwright::Library&);                               \
  OPWRIGHT_DETAIL_EARLY(OPWRIGHT_DETAIL_JOIN(block, _expect)) {          \
    ::opwright::detail::Registry::local().expect_block();                \
  }                                                                      \
  [[maybe_unused]] static const bool OPWRIGHT_DETAIL_JOIN(block, _ran) = \
      ::opwright::detail::run_static_block(space, &block);               \
  OPWRIGHT_DETAIL_END_COUNTER                                            \
  OPWRIGHT_DETAIL_COLD static void block(::opwright::Library& m)
// NOLINTEND(bugprone-macro-parentheses)
