// Stands in for Metal's run-time compiler.
#pragma once

#include <string>

namespace emulator {

/// The body of one thread. It takes an array with the address of each buffer.
using Shader = void (*)(void* buffers);

/// Builds `source` as C++ under AddressSanitizer, once. Throws with the compiler's messages.
Shader compile_metal(const std::string& source, const std::string& entry);

}  // namespace emulator
