// Loads a shared library and finds its registry, or says why the file will not do.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __ELF__
#include <link.h>
#endif

#include <cerrno>
#include <cfenv>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>
#include <system_error>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/catalog/catalog.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The bytes of a file that may be a library. Errors leave its name to the caller.
class LibraryFile {
 public:
  explicit LibraryFile(const std::string& path) {
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) fail({std::generic_category().message(errno)});
    struct stat status{};
    const bool regular = ::fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    const auto size = static_cast<size_t>(status.st_size);
    void* data = regular ? ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    ::close(file);
    if (!regular) fail({"it is not a file"});
    if (size == 0) fail({"the file is empty"});
    if (data == MAP_FAILED) fail({"the file cannot be read"});
    bytes_ = {static_cast<const char*>(data), size};
  }
  LibraryFile(const LibraryFile&) = delete;
  LibraryFile& operator=(const LibraryFile&) = delete;
  ~LibraryFile() { ::munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

  std::string_view bytes() const { return bytes_; }

  /// Refuses what the system's loader would crash on, and libraries whose code should not run.
  void check() const {
    check_structure();
    if (bytes_.find(OPWRIGHT_REGISTRY_SYMBOL) != std::string_view::npos) return;
    if (!number_after("opwright_registry_v").empty()) {
      fail({"it was built with a newer release of opwright. Upgrade opwright, or rebuild it"});
    }
    fail({"it is no opwright library: it does not export " OPWRIGHT_REGISTRY_SYMBOL});
  }

  /// As in "2.14", if it holds the PyTorch host. Otherwise empty.
  std::string_view torch_version() const {
    const std::string_view version = number_after("opwright torch host for PyTorch ");
    return version.substr(0, version.find_last_not_of('.') + 1);
  }

 private:
  std::string_view number_after(std::string_view prefix) const {
    for (size_t at = bytes_.find(prefix); at != std::string_view::npos;
         at = bytes_.find(prefix, at)) {
      at += prefix.size();
      const std::string_view rest = bytes_.substr(at);
      const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
      if (!number.empty()) return number;
    }
    return {};
  }

#ifdef __ELF__
  void require_bytes(size_t offset, size_t count) const {
    if (offset <= bytes_.size() && count <= bytes_.size() - offset) return;
    fail({"the file is truncated: it has ", bytes_.size(), " bytes, but needs at least ",
          offset + count});
  }

  template <class T>
  T read(size_t offset) const {
    require_bytes(offset, sizeof(T));
    T value;
    std::memcpy(&value, bytes_.data() + offset, sizeof(T));
    return value;
  }

  void check_structure() const {
    if (bytes_.starts_with("!<arch>")) fail({"it is a static archive, not a shared library"});
    if (!bytes_.starts_with(ELFMAG)) fail({"it is not a shared library for this system"});
    const auto header = read<ElfW(Ehdr)>(0);
    if (header.e_ehsize != sizeof(header) || header.e_type != ET_DYN) {
      fail({"it is not a shared library for this system"});
    }
    require_bytes(header.e_shoff, size_t{header.e_shnum} * header.e_shentsize);
    for (size_t i = 0; i < header.e_phnum; ++i) {
      const auto segment = read<ElfW(Phdr)>(header.e_phoff + i * header.e_phentsize);
      require_bytes(segment.p_offset, segment.p_filesz);
    }
  }
#else
  void check_structure() const {}  // The loader of macOS checks this itself.
#endif

  std::string_view bytes_;
};

/// Like `open_registry`, with errors that leave the file's name to the caller.
inline const opwright_registry& load_registry(const std::string& path) {
  const LibraryFile file(path);
  file.check();
  // Without a slash, dlopen would search the system's folders instead.
  const std::string name = concat({path.find('/') == std::string::npos ? "./" : "", path});
  // A library that was linked with -ffast-math makes its loading thread flush tiny numbers to zero.
  std::fenv_t arithmetic;
  std::fegetenv(&arithmetic);
  void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::fesetenv(&arithmetic);
  if (library == nullptr) {
    const char* reason = ::dlerror();
    if (file.torch_version().empty()) fail({reason});
    fail({"it was built for PyTorch ", file.torch_version(), " and needs that version: ", reason});
  }
  void* symbol = ::dlsym(library, OPWRIGHT_REGISTRY_SYMBOL);
  if (symbol == nullptr) {
    fail({"it does not export " OPWRIGHT_REGISTRY_SYMBOL ". Does a version script hide it?"});
  }
  const opwright_registry& registry = *reinterpret_cast<const opwright_registry* (*)()>(symbol)();
  const Catalog checks_the_format(registry);
  return registry;
}

/// Loads the library at `path` until the process ends, and returns its registry.
inline const opwright_registry& open_registry(const std::string& path) {
  try {
    return load_registry(path);
  } catch (const Error& error) {
    fail({"cannot load ", path, ": ", error.what()});
  }
}

OPWRIGHT_END_DETAIL
