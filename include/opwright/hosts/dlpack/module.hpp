// Loads a library in a C++ program, and calls its ops.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/run.hpp>
#include <opwright/catalog/library_file.hpp>
#include <opwright/catalog/query.hpp>
#include <opwright/hosts/dlpack/argument.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE {

/// An op that can be called, from any number of threads. It may outlive its Module.
class OPWRIGHT_VISIBLE Function {
 public:
  /// Runs the op on the CPU and returns its results: each tensor of a list in turn, and none for
  /// an optional one that is not needed. Arguments with defaults may be left out.
  /// Throws Error for a wrong call, and for whatever the kernel reports.
  template <std::convertible_to<Argument>... Args>
  std::vector<Array> operator()(const Args&... args) const {
    return call(std::array<Argument, sizeof...(Args)>{Argument(args)...});
  }

  /// The same, for a list of arguments that is made at run time.
  std::vector<Array> call(std::span<const Argument> arguments) const {
    const detail::Op& op = *op_;
    const std::vector<const Argument*> given = matched(arguments);
    detail::ValueStore store;
    detail::TensorLists lists;
    const detail::Buffer<detail::Operand> operands(given.size(), [&](size_t i) {
      const detail::Param& param = op.arguments[i];
      if (given[i] != nullptr) return given[i]->operand(op, param, store, lists);
      return detail::Operand(param, store.from(*param.default_value));
    });

    try {
      detail::CommonDevice<detail::dl::Device> device;
      for (const detail::Param& param : op.arguments) {
        if (given[param.index] == nullptr) continue;
        for (const auto& array : given[param.index]->arrays_) device.add(param, array.device());
      }
      detail::dl::require_cpu(device);
      return run(operands);
    } catch (const Error& error) {
      throw Error(detail::named_error(op, error.what()));
    }
  }

  /// Its name, schema, devices and dtypes.
  OpInfo info() const { return detail::info_of(*op_); }

 private:
  friend class Module;
  explicit Function(std::shared_ptr<const detail::Op> op) : op_(std::move(op)) {}

  std::vector<Array> run(detail::Operands operands) const {
    detail::ArrayServices services;
    detail::Call call(*op_, operands, services);
    call.run();
    std::vector<Array> results;
    const auto add = [&](detail::Slot slot) { results.push_back(services.result(slot)); };
    for (const detail::Param& result : op_->results) {
      if (!result.hidden) call.plan().for_each_tensor(result, add);
    }
    return results;
  }

  /// One per argument of the op, or null where its default applies.
  std::vector<const Argument*> matched(std::span<const Argument> arguments) const {
    size_t positional = 0;
    while (positional < arguments.size() && arguments[positional].name_.empty()) ++positional;
    detail::ArgumentMatcher matcher(*op_, positional);
    std::vector<const Argument*> given(op_->arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (i >= positional && arguments[i].name_.empty()) {
        detail::wrong_call(*op_, {"a positional argument follows a named one"});
      }
      given[i < positional ? i : matcher.give(arguments[i].name_)] = &arguments[i];
    }
    matcher.require_the_rest_have_defaults();
    return given;
  }

  std::shared_ptr<const detail::Op> op_;
};

/// The ops of one library.
class OPWRIGHT_VISIBLE Module {
 public:
  /// Loads a shared library until the process ends. Throws Error if the file is no library that
  /// this release can read, or if one of its definitions is wrong.
  explicit Module(const std::string& path) : Module(detail::open_registry(path)) {}

  /// Reads the ops that a program has linked in: `Module(*opwright_registry_v1())`.
  explicit Module(const opwright_registry& registry)
      : catalog_(std::make_shared<detail::Catalog>(registry, detail::Reported::portable)) {
    if (const std::string errors = catalog_->update(); !errors.empty()) throw Error(errors);
  }

  /// In the order of their definitions.
  std::vector<OpInfo> ops() const {
    std::vector<OpInfo> infos;
    for (const detail::Op* op : catalog_->ops()) infos.push_back(detail::info_of(*op));
    return infos;
  }

  /// The op with a name such as "demo::add" or "demo::add.out". Throws Error if there is none.
  Function op(const std::string& name) const {
    if (const detail::Op* found = catalog_->find(name)) return Function({catalog_, found});
    std::string names;
    for (const detail::Op* other : catalog_->ops())
      detail::append_item(names, {other->full_name()});
    detail::fail({"the library has no op ", name, "; it has ", names.empty() ? "none" : names});
  }

 private:
  std::shared_ptr<detail::Catalog> catalog_;
};

}  // namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE
OPWRIGHT_END_NAMESPACE
