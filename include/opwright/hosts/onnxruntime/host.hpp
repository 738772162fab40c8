// The entry points of the ONNX Runtime host.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include <opwright/catalog/library_file.hpp>
#include <opwright/catalog/served.hpp>
#include <opwright/hosts/onnxruntime/domains.hpp>
#include <opwright/hosts/onnxruntime/interface.hpp>

OPWRIGHT_BEGIN_NAMESPACE

namespace detail::inline OPWRIGHT_DETAIL_RELEASE::ort {

/// Those that are in no file, as of ops that are written in Python.
using Registries = std::vector<const opwright_registry*>;

inline void register_ops(OrtSessionOptions* options, const OrtApiBase* api, const OnnxOps& ops,
                         Registries registries) {
  if (options == nullptr || api == nullptr) {
    fail({"register_onnx_ops needs session options and OrtGetApiBase()"});
  }
  registries.push_back(&Registry::local().exported());
  for (const std::string& path : ops.libraries) registries.push_back(&open_registry(path));
  std::vector<const Op*> served;
  for (const opwright_registry* registry : registries) {
    for (const Op* op : served_ops(*registry)) served.push_back(op);
  }
  Domains::of(api, served, ops.domain).add_to(options);
}

/// Does the work of a RegisterCustomOps. The session option "opwright.domain" sets the domain.
inline OrtStatus* register_custom_ops(OrtSessionOptions* options, const OrtApiBase* base,
                                      OnnxOps (*choose)(), const Registries& registries = {}) {
  try {
    const Api api(base);
    OnnxOps ops = choose();
    ops.domain = find_config(api, options, "opwright.domain").value_or(ops.domain);
    register_ops(options, base, ops, registries);
    return nullptr;
  } catch (const std::exception& error) {
    // Every runtime has version 1, whose first function creates a status.
    const OrtApi* oldest = reinterpret_cast<const ApiBase*>(base)->GetApi(1);
    return (*reinterpret_cast<const decltype(Api::CreateStatus)*>(oldest))(kFail, error.what());
  }
}

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE::ort

// NOLINTNEXTLINE(misc-definitions-in-headers): when it is not inline, only one file includes this.
OPWRIGHT_DETAIL_ORT_LINKAGE void register_onnx_ops(OrtSessionOptions* options,
                                                   const OrtApiBase* api, const OnnxOps& ops) {
  detail::ort::register_ops(options, api, ops, {});
}

OPWRIGHT_END_NAMESPACE

#ifndef OPWRIGHT_NO_REGISTER_CUSTOM_OPS
/// What ONNX Runtime calls when it loads this library. To write your own, define
/// OPWRIGHT_NO_REGISTER_CUSTOM_OPS and call `register_onnx_ops` from it.
// NOLINTNEXTLINE(readability-identifier-naming): the runtime chose the name.
OPWRIGHT_DETAIL_EXPORT inline OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                           const OrtApiBase* api) {
  return opwright::detail::ort::register_custom_ops(options, api,
                                                    [] { return opwright::OnnxOps{}; });
}
#endif
