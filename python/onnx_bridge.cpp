// The library that `opwright.onnx.runtime_library` copies. A copy gives ONNX Runtime the ops that
// the file ops.txt beside it lists: a comment, the domain, and the paths of libraries, each ended
// by a zero byte. An empty path stands for a registry that Python hands over. Python also hands
// over the list itself, since a copy that lies in memory has no folder.
#define OPWRIGHT_NO_REGISTER_CUSTOM_OPS

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>

#include <opwright/onnxruntime.hpp>

namespace {

namespace detail = opwright::detail;

detail::ort::Registries from_python;
std::string list_from_python;

std::string list_from_file() {
  const std::filesystem::path path =
      detail::native_path(detail::file_containing(&from_python)).replace_filename("ops.txt");
  std::ifstream file(path, std::ios::binary);
  std::string list(std::istreambuf_iterator<char>(file), {});
  if (list.empty()) {
    detail::fail({"cannot read ", path.string(),
                  ". To deploy ops, build their library with HOSTS onnxruntime"});
  }
  return list;
}

opwright::OnnxOps listed_ops() {
  std::istringstream list(list_from_python.empty() ? list_from_file() : list_from_python);
  opwright::OnnxOps ops;
  std::string comment;
  std::getline(list, comment, '\0');
  std::getline(list, ops.domain, '\0');
  for (std::string library; std::getline(list, library, '\0');) ops.libraries.push_back(library);
  if (std::erase(ops.libraries, "") != from_python.size()) {
    detail::fail(
        {"these ops are in no file of the cache, so they run only in the process that has declared "
         "or loaded them"});
  }
  return ops;
}

}  // namespace

OPWRIGHT_DETAIL_EXPORT void opwright_serve(const char* list, size_t bytes,
                                           const opwright_registry* const* registries,
                                           size_t count) {
  list_from_python.assign(list, bytes);
  from_python.assign(registries, registries + count);
}

// NOLINTNEXTLINE(readability-identifier-naming): the runtime chose the name.
OPWRIGHT_DETAIL_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const OrtApiBase* api) {
  return detail::ort::register_custom_ops(options, api, &listed_ops, from_python);
}
