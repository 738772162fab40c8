// Refers to no symbol of the library that defines the op.
#include <cstdio>

#include <opwright/torch.hpp>

int main() {  // NOLINT(bugprone-exception-escape)
  const auto triple = c10::Dispatcher::singleton()
                          .findSchemaOrThrow("outside::triple", "")
                          .typed<at::Tensor(const at::Tensor&)>();
  std::printf("%g\n", triple.call(at::ones({})).item<double>());
}
