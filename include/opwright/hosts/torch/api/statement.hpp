// Defines single ops inside an existing TORCH_LIBRARY block.
#pragma once

#include <torch/library.h>

#include <exception>

#include <opwright/define/library.hpp>
#include <opwright/hosts/torch/compat/dispatch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A library block of one statement. It is a temporary, so it registers its op when the last
/// builder call has returned.
class Statement {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): users pass their torch::Library.
  Statement(const torch::Library& library, Place place = Place())
      : block_(namespace_of(library)), python_module_(python_module_of(library)), place_(place) {}
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;

  OPWRIGHT_OUT_OF_LINE ~Statement() {  // NOLINT(bugprone-exception-escape): only if memory runs
                                       // out.
    if (std::uncaught_exceptions() > exceptions_) block_.abandon("the definition threw", place_);
    for (Declaration* op = block_.last(); op != nullptr && python_module_; op = op->earlier) {
      add_option(op, OPWRIGHT_OPTION_PYTHON_MODULE, python_module_->first, python_module_->second);
    }
    block_.publish();
    Registry::local().notify();
  }

  Library library() const { return Library(block_); }

 private:
  mutable Block block_;
  PythonModule python_module_;
  Place place_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace detail

/// Like `Library::def`, for the `m` of a TORCH_LIBRARY block. Make all builder calls in the same
/// statement.
template <class Op, class... Args>
auto def(const detail::Statement& m, const Op& op, const Args&... args) {
  return m.library().def(op, args...);
}

/// Likewise, for an existing function.
template <auto Function, class... Args>
auto def(const detail::Statement& m, detail::NameHere name, const Args&... args) {
  return m.library().def<Function>(name, args...);
}

OPWRIGHT_END_NAMESPACE
