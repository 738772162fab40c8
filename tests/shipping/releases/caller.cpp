// Calls a library's op from C++, under the name that RELEASE gives.
#include <cstdint>
#include <vector>

#include <opwright/dlpack.hpp>

extern "C" int64_t RELEASE(const char* library, const char* op) {
  const opwright::dlpack::Module module(library);
  const auto items = opwright::dlpack::named("items", std::vector<int64_t>{10, 20, 30});
  return module.op(op)(items).at(0).values<int64_t>()[0];
}
