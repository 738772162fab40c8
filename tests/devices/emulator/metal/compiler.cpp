#include "compiler.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>

namespace emulator {
namespace {

/// A call of `entry` that passes each parameter what its attribute asks for.
std::string call_of(const std::string& source, const std::string& entry) {
  const size_t begin = source.find("kernel void " + entry + "(");
  if (begin == std::string::npos) throw std::runtime_error("no kernel function " + entry);
  const size_t end = source.find('{', begin);
  std::string arguments;
  for (size_t at = source.find("[[", begin); at < end; at = source.find("[[", at + 2)) {
    const std::string attribute = source.substr(at + 2, source.find("]]", at) - at - 2);
    arguments += arguments.empty() ? "" : ", ";
    arguments += attribute.starts_with("buffer(") ? "buffer(buffers, " + attribute.substr(7)
                                                  : attribute + "()";
  }
  return entry + "(" + arguments + ")";
}

Shader build(const std::string& text, size_t number) {
  const std::string stem = std::string(SHADER_FOLDER) + "/shader_" + std::to_string(getpid()) +
                           "_" + std::to_string(number);
  std::ofstream(stem + ".cpp") << text;
  const std::string command = std::string(SHADER_COMPILER) + " '" + stem + ".cpp' -o '" + stem +
                              ".so' 2> '" + stem + ".log'";
  // NOLINTNEXTLINE(bugprone-command-processor): the build gives the whole command.
  const bool built = std::system(command.c_str()) == 0;
  void* library = built ? dlopen((stem + ".so").c_str(), RTLD_NOW) : nullptr;
  std::ifstream log(stem + ".log");
  const std::string messages(std::istreambuf_iterator<char>(log), {});
  for (const char* suffix : {".cpp", ".so", ".log"}) unlink((stem + suffix).c_str());
  if (library == nullptr) throw std::runtime_error(built ? dlerror() : messages);
  return reinterpret_cast<Shader>(dlsym(library, "run_thread"));
}

}  // namespace

Shader compile_metal(const std::string& source, const std::string& entry) {
  static std::map<std::string, Shader> shaders;
  const std::string text = source + "\nextern \"C\" void run_thread(void* buffers) {\n" +
                           "  using namespace emulator::attributes;\n  " + call_of(source, entry) +
                           ";\n}\n";
  Shader& shader = shaders[text];
  if (shader == nullptr) shader = build(text, shaders.size());
  return shader;
}

}  // namespace emulator
