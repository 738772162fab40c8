// The library that `opwright.onnx.runtime_library` copies. A copy gives ONNX Runtime the ops that
// the file ops.txt beside it lists: a comment, the domain, and the paths of libraries, each ended
// by a zero byte. An empty path stands for a registry that Python hands over.
#define OPWRIGHT_NO_REGISTER_CUSTOM_OPS

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>

#include <opwright/onnxruntime.hpp>

namespace {

namespace detail = opwright::detail;

detail::ort::Registries from_python;

opwright::OnnxOps listed_ops() {
  const std::filesystem::path path =
      detail::native_path(detail::file_containing(&from_python)).replace_filename("ops.txt");
  opwright::OnnxOps ops;
  std::ifstream list(path, std::ios::binary);
  std::string comment;
  if (!std::getline(list, comment, '\0') || !std::getline(list, ops.domain, '\0')) {
    detail::fail({"cannot read ", path.string(),
                  ". To deploy ops, build their library with HOSTS onnxruntime"});
  }
  for (std::string library; std::getline(list, library, '\0');) ops.libraries.push_back(library);
  if (std::erase(ops.libraries, "") != from_python.size()) {
    detail::fail(
        {"ops that are declared in Python run only in the process that has declared them"});
  }
  return ops;
}

}  // namespace

OPWRIGHT_DETAIL_EXPORT void opwright_serve(const opwright_registry* registry) {
  from_python.push_back(registry);
}

// NOLINTNEXTLINE(readability-identifier-naming): the runtime chose the name.
OPWRIGHT_DETAIL_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const OrtApiBase* api) {
  return detail::ort::register_custom_ops(options, api, &listed_ops, from_python);
}
