// Gathers ops into the runtime's domains, and adds those to session options.
#pragma once

#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <opwright/hosts/onnxruntime/custom_op.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

inline std::optional<std::string> find_config(const Api& api, const OrtSessionOptions* options,
                                              const std::string& key) {
  size_t size = 0;
  if (!api.succeeds(api.GetSessionConfigEntry(options, key.c_str(), nullptr, &size))) {
    return std::nullopt;
  }
  std::string value(size, '\0');
  api.check(api.GetSessionConfigEntry(options, key.c_str(), value.data(), &size));
  value.pop_back();
  return value;
}

/// Some ops, as one runtime sees them.
class Domains {
 public:
  /// The result lives until the process ends, since it must outlive every session.
  static const Domains& of(const OrtApiBase* base, const std::vector<const Op*>& ops,
                           const std::string& domain) {
    using Key = std::tuple<const OrtApiBase*, std::vector<const Op*>, std::string>;
    static std::mutex mutex;
    static auto& known = *new std::map<Key, Domains>;
    const std::lock_guard lock(mutex);
    return known.try_emplace({base, ops, domain}, base, ops, domain).first->second;
  }

  Domains(const OrtApiBase* base, const std::vector<const Op*>& ops, const std::string& domain)
      : api_(base) {
    std::map<std::string, const Op*> taken;
    for (const Op* op : ops) {
      const std::string name = domain.empty() ? namespace_of(*op) : domain;
      const auto [first, is_new] = taken.emplace(concat({name, " ", op_type_of(*op)}), op);
      if (!is_new) {
        fail({first->second->full_name(), " (", first->second->place, ") and ", op->full_name(),
              " (", op->place, ") would have the same name in the domain ", name});
      }
      OrtCustomOpDomain*& handle = handles_[name];
      if (handle == nullptr) api_.check(api_.CreateCustomOpDomain(name.c_str(), &handle));
      add(handle, *op);
    }
  }

  /// The runtime takes a domain only once, and would not say so before a session is created.
  void add_to(OrtSessionOptions* options) const {
    const std::string self = concat({reinterpret_cast<intptr_t>(this)});
    for (const auto& [name, handle] : handles_) {
      if (find_config(api_, options, owner_key(name)).value_or(self) == self) continue;
      fail({"these session options already have other ops in the domain ", name,
            ". Register the libraries together, or give them different domains"});
    }
    for (const auto& [name, handle] : handles_) {
      if (find_config(api_, options, owner_key(name))) continue;
      api_.check(api_.AddCustomOpDomain(options, handle));
      api_.check(api_.AddSessionConfigEntry(options, owner_key(name).c_str(), self.c_str()));
    }
  }

 private:
  static std::string owner_key(const std::string& domain) { return "opwright.owner." + domain; }

  void add(OrtCustomOpDomain* domain, const Op& op) {
    const auto add_kernel = [&](const Kernel* kernel) {
      const CustomOp& custom = custom_ops_.emplace_front(api_, op, kernel);
      api_.check(api_.CustomOpDomain_Add(domain, custom.get()));
    };
    std::vector<const Kernel*> added;
    for (const Kernel& kernel : op.kernels) {
      const auto covers = [&](const Kernel* earlier) {
        return earlier->device == kernel.device &&
               (!has_fixed_types(op) || op.take_same_inputs(*earlier, kernel));
      };
      if (!fits_a_node(op) || !has_types_of(op, kernel) || std::ranges::any_of(added, covers)) {
        continue;
      }
      add_kernel(added.emplace_back(&kernel));
    }
    if (added.empty()) add_kernel(nullptr);
  }

  /// Whether it is portable, and the runtime has the dtypes of all that its node takes and gives.
  static bool has_types_of(const Op& op, const Kernel& kernel) {
    const auto fits = [&](const Param& param) {
      return !param.type.holds_tensors() || param.hidden || kElementTypes.has(kernel.dtype(param));
    };
    return kernel.portable() != nullptr && std::ranges::all_of(op.arguments, fits) &&
           std::ranges::all_of(op.results, fits);
  }

  Api api_;
  std::map<std::string, OrtCustomOpDomain*> handles_;
  std::forward_list<CustomOp> custom_ops_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
