// What a C++ program sees of the ONNX Runtime host.
#pragma once

#include <string>
#include <vector>

#include <opwright/base/config.hpp>

struct OrtApiBase;
struct OrtSessionOptions;

#ifdef OPWRIGHT_SEPARATE_ONNXRUNTIME_HOST
#define OPWRIGHT_DETAIL_ORT_LINKAGE
#else
#define OPWRIGHT_DETAIL_ORT_LINKAGE inline
#endif

OPWRIGHT_BEGIN_NAMESPACE

/// Which ops `register_onnx_ops` adds, and where.
struct OnnxOps {
  /// The ONNX domain of all of them. By default, each op's namespace is its domain.
  std::string domain{};
  /// Paths of opwright libraries, whose ops join those of this binary. They need no host.
  std::vector<std::string> libraries{};
};

/// Adds the ops of this binary to `options`, as custom ops. `api` is `OrtGetApiBase()`. Throws
/// Error if a definition is wrong, or if other opwright ops have one of the domains in these
/// options.
OPWRIGHT_DETAIL_ORT_LINKAGE void register_onnx_ops(OrtSessionOptions* options,
                                                   const OrtApiBase* api, const OnnxOps& ops = {});

OPWRIGHT_END_NAMESPACE
