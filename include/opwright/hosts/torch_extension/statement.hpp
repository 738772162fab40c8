// Defines single ops inside a STABLE_TORCH_LIBRARY block.
#pragma once

#include <cstdio>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

#include <opwright/catalog/read_op.hpp>
#include <opwright/catalog/schema.hpp>
#include <opwright/define/library.hpp>
#include <opwright/hosts/torch_extension/function.hpp>

OPWRIGHT_BEGIN_DETAIL

using StableLibrary = torch::stable::detail::StableLibrary;

/// Describes an op. It is a temporary, so it registers the op when the last call has returned.
class StableDefinition {
 public:
  template <class Function, class... Args>
  StableDefinition(StableLibrary& library, NameHere name, Function /*function*/,
                   const Args&... args)
      : library_(library),
        space_(name.name.substr(0, name.name.find("::"))),
        block_(space_),
        boxed_(Function::boxed()) {
    using Signature = typename Function::Signature;
    Signature::template require_defaults<(0 + ... + std::is_same_v<Args, ArgWithDefault>)>();
    const bool has_space = space_.size() != name.name.size();
    op_ = block_.declare(OPWRIGHT_DEFINITION, has_space ? name.name.substr(space_.size() + 2) : "",
                         &Signature::value, name.place);
    (add_arg(op_, args), ...);
    add_option(op_, OPWRIGHT_OPTION_BODY, kCpu.name, {},
               {&Signature::value, static_cast<const void*>(&boxed_)});
  }

  StableDefinition(const StableDefinition&) = delete;
  StableDefinition& operator=(const StableDefinition&) = delete;

  // An exception would abort the process that loads the library.
  ~StableDefinition() {
    try {
      define();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "opwright: %s%s%.*s (%s:%u): %s\n", space_.c_str(),
                   op_->name.size != 0 ? "::" : "", static_cast<int>(op_->name.size),
                   op_->name.size != 0 ? op_->name.data : "", op_->file.data, op_->line,
                   error.what());
    }
  }

  /// The function writes to this argument, though it is no `Tensor&`.
  StableDefinition& mutates(std::string_view argument) {
    return with(OPWRIGHT_OPTION_MUTATES, argument);
  }

  /// The function only reads this argument, though it is a `Tensor&`.
  StableDefinition& reads(std::string_view argument) {
    return with(OPWRIGHT_OPTION_READS, argument);
  }

  /// The function is the kernel for this dispatch key, instead of "CPU". It can be repeated.
  StableDefinition& runs_on(std::string_view key) { return with(OPWRIGHT_OPTION_RUNS_ON, key); }

 private:
  StableDefinition& with(opwright_option_kind kind, std::string_view key) {
    add_option(op_, kind, key);
    return *this;
  }

  void define() const {
    if (op_->name.size == 0) fail({"give the name with its namespace, as in \"demo::add\""});
    Options options;
    for (const auto* option = op_->options; option != nullptr; option = option->next) {
      options.push_back(option);
    }
    const Op op = read_op(*op_, options);
    library_.def(schema_text(op).c_str());
    for (const Kernel& kernel : op.kernels) {
      // A kernel stays registered as long as its library lives.
      auto* kernels =
          new StableLibrary(StableLibrary::Kind::IMPL, space_.c_str(),
                            std::string(kernel.device).c_str(), op_->file.data, op_->line);
      kernels->impl(op.full_name().c_str(), boxed_);
    }
  }

  StableLibrary& library_;
  std::string space_;
  Block block_;
  StableKernel boxed_;
  Declaration* op_;
};

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// Defines what OPWRIGHT_OP has declared, for the `m` of a STABLE_TORCH_LIBRARY block. `name` has
/// the block's namespace, which PyTorch does not tell. `args` are `arg`s and `kw_only`.
template <detail::Declared Op, class... Args>
detail::StableDefinition def(detail::StableLibrary& m, detail::NameHere name, const Op& /*op*/,
                             const Args&... args) {
  return {m, name, detail::StableFunction<Op, &detail::DeclaredBody<Op>::run>(), args...};
}

/// Likewise, for an existing function.
template <auto Function, class... Args>
detail::StableDefinition def(detail::StableLibrary& m, detail::NameHere name, const Args&... args) {
  return {m, name, detail::StableFunction<detail::NoText, Function>(), args...};
}

OPWRIGHT_END_NAMESPACE
