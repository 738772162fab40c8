// The Extensions of the library that is loaded first.
#pragma once

#include <algorithm>
#include <atomic>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <opwright/hosts/torch/hub/name_table.hpp>
#include <opwright/hosts/torch/routing/install.hpp>

OPWRIGHT_BEGIN_DETAIL

/// An ATen function as a kernel of an op that is defined without opwright. It runs as is.
class PlainKernel final : public c10::OperatorKernel {
 public:
  explicit PlainKernel(const Kernel& kernel) : kernel_(kernel) {
    op_.signature = kernel.option->signature;
    read_signature(op_);
  }

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, Stack* stack) {
    if (!is_checked_) check(handle.schema());  // The schema may have come after the kernel.
    const auto arguments = stack->end() - std::ssize(op_.arguments);
    Results results;
    call_function(op_, kernel_, std::to_address(arguments), results);
    stack->erase(arguments, stack->end());
    std::ranges::move(results, std::back_inserter(*stack));
  }

 private:
  void check(const c10::FunctionSchema& schema) try {
    check_written(schema.arguments(), op_.arguments, "argument");
    check_written(schema.returns(), op_.results, "result");
    is_checked_ = true;
  } catch (const Error& error) {
    fail({schema.name(), ": for its ", kernel_.device, " kernel, ", error.what()});
  }

  Kernel kernel_;
  Op op_;  // Only the parameters.
  std::atomic<bool> is_checked_ = false;
};

class ExtensionTable final : public Extensions {
 public:
  bool offer(const opwright_declaration& extension, const opwright_registry& registry,
             bool may_come_later) override {
    const std::lock_guard lock(mutex_);
    const std::string name = declared_name(extension);
    const DispatcherName& target = running_hub().reserve(name);
    if (!target.handle.hasSchema() && !may_come_later) return false;
    if (std::ranges::count(offers_, &extension, &Offer::extension) != 0) return true;

    Offer next{name, &extension, &registry, kernels_of(extension), {}};
    std::erase_if(offers_, [&](const Offer& earlier) { return replaces(next, earlier); });
    Offer& added = offers_.emplace_back(std::move(next));
    try {
      const Provenance* provenance = provenance_of(target);
      provenance != nullptr ? define_again(name, provenance->registry)
                            : register_plainly(added, target);
    } catch (...) {
      offers_.pop_back();
      throw;
    }
    return true;
  }

  Declarations claim(const std::string& full_name) override {
    const std::lock_guard lock(mutex_);
    Declarations found;
    for (Offer& offer : offers_) {
      if (offer.name != full_name) continue;
      offer.plain_kernels.clear();
      found.push_back(offer.extension);
    }
    return found;
  }

 private:
  struct Offer {
    std::string name;
    const opwright_declaration* extension;
    const opwright_registry* registry;
    std::vector<Kernel> kernels;
    std::vector<c10::RegistrationHandleRAII> plain_kernels;  // Until opwright defines the op.
  };

  static std::vector<Kernel> kernels_of(const opwright_declaration& extension) {
    std::vector<Kernel> kernels;
    for (const auto* option = extension.options; option != nullptr; option = option->next) {
      if (is_rule(*option)) fail({"only the library that defines an op can give it a rule"});
      if (option->kind == OPWRIGHT_OPTION_KERNEL) kernels.push_back({view(option->key), option});
    }
    return kernels;
  }

  /// As with definitions, the library that is loaded later wins.
  static bool replaces(const Offer& next, const Offer& earlier) {
    return next.name == earlier.name && next.registry != earlier.registry &&
           std::ranges::find_first_of(next.kernels, earlier.kernels, {}, &Kernel::device,
                                      &Kernel::device) != next.kernels.end();
  }

  /// Reads the op anew from its own library, now with what has been offered.
  void define_again(const std::string& name, const opwright_registry& registry) {
    Catalog& catalog = catalogs_.emplace_back(registry);
    catalog.install_with({.read_schema = &read_written_schema, .claim = &claim_extensions});
    const std::string errors = catalog.update();
    const Op* op = catalog.find(name);
    if (op == nullptr) fail({errors});
    register_op(*op, Names::shared);
  }

  static void register_plainly(Offer& offer, const DispatcherName& target) {
    for (const Kernel& kernel : offer.kernels) {
      if (kernel.option->signature->portable == 0) {
        offer.plain_kernels.push_back(register_kernel(
            target.handle.operator_name(), key_of(kernel),
            c10::BoxedKernel::makeFromFunctor(std::make_unique<PlainKernel>(kernel)),
            place_of(*offer.extension)));
      } else if (target.handle.hasSchema()) {
        fail({"a portable kernel can only join an op that this release of opwright has defined"});
      }
    }
  }

  std::recursive_mutex mutex_;  // Defining an op again claims what was just offered.
  std::list<Offer> offers_;
  std::list<Catalog> catalogs_;
};

OPWRIGHT_END_DETAIL
