// The entry points of the XLA host. One handler serves every op, which an attribute names.
#pragma once

#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include <opwright/catalog/served.hpp>
#include <opwright/hosts/xla/call.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace xla {

/// The libraries that this host serves. Programs refer to them by name and not by address, so that
/// XLA's cache of compiled programs holds across processes. This binary has the empty name.
class Libraries {
 public:
  // Never destroyed: a call may still run while the process ends.
  static Libraries& get() {
    static auto& libraries = *new Libraries;
    return libraries;
  }

  void attach(const char* name, const opwright_registry& registry) {
    const std::lock_guard lock(mutex_);
    libraries_[name] = {&registry, {}};
  }

  const Op& find(std::string_view library_name, std::string_view op_name) {
    const std::lock_guard lock(mutex_);
    const auto library = libraries_.find(library_name);
    if (library == libraries_.end()) fail({"its library is not loaded in this process"});
    auto& [registry, ops] = library->second;
    if (const auto known = ops.find(op_name); known != ops.end()) return *known->second;
    for (const Op* op : served_ops(*registry)) ops[op->full_name()] = op;
    if (const auto known = ops.find(op_name); known != ops.end()) return *known->second;
    fail({"the library has no such op"});
  }

 private:
  struct Served {
    const opwright_registry* registry;
    std::map<std::string, const Op*, std::less<>> ops;
  };

  Libraries() { attach("", Registry::local().exported()); }

  std::mutex mutex_;
  std::map<std::string, Served, std::less<>> libraries_;
};

inline XLA_FFI_Error* handle(const XLA_FFI_CallFrame* frame, const DeviceKind& device) {
  const auto& call = *reinterpret_cast<const CallFrame*>(frame);
  if (answer_query(call)) return nullptr;
  std::string_view name = "opwright";
  try {
    const Attributes attributes(call.attributes);
    const auto named = attributes.find_string(kOpAttribute);
    if (!named) fail({"name the op in the attribute ", kOpAttribute, ", as in \"demo::add\""});
    name = *named;
    const std::string_view library = attributes.find_string(kLibraryAttribute).value_or("");
    CustomCall(Libraries::get().find(library, name), call, device).run();
    return nullptr;
  } catch (const std::exception& error) {
    return make_error(call, valid_text(concat({name, ": ", error.what()})).c_str());
  }
}

}  // namespace xla
OPWRIGHT_END_DETAIL

/// The handler for XLA's platform "cpu".
OPWRIGHT_DETAIL_EXPORT inline XLA_FFI_Error* opwright_xla_cpu(XLA_FFI_CallFrame* call) {
  return opwright::detail::xla::handle(call, opwright::detail::kCpu);
}

/// The handler for XLA's platforms "CUDA" and "ROCM".
OPWRIGHT_DETAIL_EXPORT inline XLA_FFI_Error* opwright_xla_cuda(XLA_FFI_CallFrame* call) {
  return opwright::detail::xla::handle(call, opwright::detail::kCuda);
}

/// Lets the handlers serve another library, to calls whose attribute opwright_library is `name`.
OPWRIGHT_DETAIL_EXPORT inline void opwright_xla_attach(const char* name,
                                                       const opwright_registry* registry) noexcept {
  opwright::detail::xla::Libraries::get().attach(name, *registry);
}
