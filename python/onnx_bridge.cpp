// The library that `opwright.onnx.runtime_library` copies. A copy gives ONNX Runtime the ops that
// the file ops.txt beside it lists: a comment, the domain, and the paths of libraries, each ended
// by a zero byte.
#define OPWRIGHT_NO_REGISTER_CUSTOM_OPS
#include <dlfcn.h>

#include <fstream>
#include <string>

#include <opwright/onnxruntime.hpp>

namespace {

opwright::OnnxOps listed_ops() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&listed_ops), &self);
  const std::string own_path = self.dli_fname;
  const std::string list_path = own_path.substr(0, own_path.rfind('/') + 1) + "ops.txt";

  opwright::OnnxOps ops;
  std::ifstream list(list_path);
  std::string comment;
  if (!std::getline(list, comment, '\0') || !std::getline(list, ops.domain, '\0')) {
    throw opwright::Error("cannot read " + list_path +
                          ". To deploy ops, build their library with HOSTS onnxruntime");
  }
  for (std::string path; std::getline(list, path, '\0');) ops.libraries.push_back(path);
  return ops;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the runtime chose the name.
extern "C" OPWRIGHT_VISIBLE OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                         const OrtApiBase* api) {
  return opwright::detail::ort::register_custom_ops(options, api, &listed_ops);
}
