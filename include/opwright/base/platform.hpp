// All that operating systems do differently: loading libraries, and knowing the process.
#pragma once

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>
#else
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>
#endif

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <system_error>
#include <thread>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Paths are UTF-8 everywhere, which Windows must be told.
inline std::filesystem::path native_path(const std::string& path) {
#ifdef _WIN32
  return std::u8string(path.begin(), path.end());
#else
  return path;
#endif
}

/// A library that stays loaded until the process ends.
class SharedLibrary {
 public:
  /// A name without a folder is searched for. Throws the loader's reason if that fails.
  explicit SharedLibrary(const std::string& name) {
#ifdef _WIN32
    std::filesystem::path path = native_path(name);
    const bool has_folder = path.has_parent_path();
    if (has_folder) path = std::filesystem::absolute(path);
    handle_ = LoadLibraryExW(path.c_str(), nullptr, has_folder ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
    if (handle_ == nullptr) fail({std::system_category().message(GetLastError())});
#else
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) fail({dlerror()});
#endif
  }

  /// For a library whose name depends on its version. One that the process has already is
  /// preferred, and then the earlier name.
  static SharedLibrary any_of(std::span<const char* const> names) {
    for (const char* name : names) {
      if (is_loaded(name)) return SharedLibrary(name);
    }
    std::string reasons;
    for (const char* name : names) {
      try {
        return SharedLibrary(name);
      } catch (const Error& error) {
        reasons += concat({reasons.empty() ? "" : "; ", error.what()});
      }
    }
    fail({reasons});
  }

  /// Null if it exports no such thing.
  template <class Type>
  Type* find(const char* name) const {
#ifdef _WIN32
    void* address = reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
#else
    void* address = dlsym(handle_, name);
#endif
    return reinterpret_cast<Type*>(address);
  }

  /// Throws instead.
  template <class Type>
  void require(const char* name, Type*& found) const {
    found = find<Type>(name);
    if (found == nullptr) fail({"the library does not export ", name});
  }

 private:
  static bool is_loaded(const char* name) {
#ifdef _WIN32
    return GetModuleHandleA(name) != nullptr;
#else
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
#endif
  }

  void* handle_;
};

/// A symbol that the process already has, or null. Windows must be told its `dll`.
template <class Type>
Type* loaded_symbol([[maybe_unused]] const char* dll, const char* name) {
#ifdef _WIN32
  const HMODULE module = GetModuleHandleA(dll);
  void* address =
      module != nullptr ? reinterpret_cast<void*>(GetProcAddress(module, name)) : nullptr;
  return reinterpret_cast<Type*>(address);
#else
  return reinterpret_cast<Type*>(dlsym(RTLD_DEFAULT, name));
#endif
}

/// A symbol of the Python that runs this process, or null.
template <class Type>
Type* python_symbol(const char* name) {
  return loaded_symbol<Type>("python3.dll", name);
}

/// The file of the library that an address lies in. Throws if there is none.
inline std::string file_containing(const void* address) {
#ifdef _WIN32
  constexpr DWORD kLongestPath = 32768;
  HMODULE module = nullptr;
  std::wstring path(kLongestPath, L'\0');
  if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, static_cast<LPCWSTR>(address),
                         &module) != 0) {
    path.resize(GetModuleFileNameW(module, path.data(), kLongestPath));
    const std::u8string text = std::filesystem::path(path).u8string();
    return {text.begin(), text.end()};
  }
#else
  if (Dl_info loaded{}; dladdr(address, &loaded) != 0) return loaded.dli_fname;
#endif
  fail({"it is in no file"});
}

inline int64_t process_id() {
#ifdef _WIN32
  return GetCurrentProcessId();
#else
  return getpid();
#endif
}

/// How many cores this process may use.
inline int64_t usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::thread::hardware_concurrency();
}

#ifdef _WIN32
inline constexpr const char* kCudaDriver = "nvcuda.dll";
// With a deduced type, MinGW would define it in each file.
inline constexpr std::array<const char*, 3> kHipRuntimes{"amdhip64_7.dll", "amdhip64_6.dll",
                                                         "amdhip64.dll"};
inline constexpr const char* kTorchForCuda = "torch_cuda.dll";
#else
inline constexpr const char* kCudaDriver = "libcuda.so.1";
// Only a toolkit has the name without a version.
inline constexpr std::array kHipRuntimes{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                         "libamdhip64.so"};
inline constexpr const char* kTorchForCuda = "libtorch.so";  // It depends on the part for GPUs.
#endif

OPWRIGHT_END_DETAIL
