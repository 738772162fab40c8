// Loads a shared library and finds its registry, or says why the file will not do.
#pragma once

#ifdef __ELF__
#include <link.h>
#endif

#include <cfenv>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include <opwright/abi.h>
#include <opwright/base/platform.hpp>
#include <opwright/catalog/catalog.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The bytes of a file that may be a library. Errors leave its name to the caller.
class LibraryFile {
 public:
  explicit LibraryFile(const std::string& path) {
    std::error_code error;
    const std::filesystem::path file = native_path(path);
    const bool is_file = std::filesystem::is_regular_file(file, error);
    if (!is_file) fail({error ? error.message() : "it is not a file"});
    bytes_.resize(std::filesystem::file_size(file));
    if (bytes_.empty()) fail({"the file is empty"});
    if (!std::ifstream(file, std::ios::binary).read(bytes_.data(), std::ssize(bytes_))) {
      fail({"the file cannot be read"});
    }
  }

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

  /// Whether the loader is to look for its dependencies beside it, so that a copy would not do.
  bool names_own_folder() const {
#ifdef __ELF__
    const auto header = read<ElfW(Ehdr)>(0);
    const auto section = [&](size_t i) {
      return read<ElfW(Shdr)>(header.e_shoff + i * header.e_shentsize);
    };
    for (size_t i = 0; i < header.e_shnum; ++i) {
      const ElfW(Shdr) dynamic = section(i);
      if (dynamic.sh_type == SHT_DYNAMIC) return has_origin(dynamic, section(dynamic.sh_link));
    }
#endif
    return false;
  }

 private:
  std::string_view number_after(std::string_view prefix) const {
    for (size_t at = bytes_.find(prefix); at != std::string_view::npos;
         at = bytes_.find(prefix, at)) {
      at += prefix.size();
      const std::string_view rest = bytes().substr(at);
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

  bool has_origin(const ElfW(Shdr) & dynamic, const ElfW(Shdr) & strings) const {
    for (size_t at = 0; at < dynamic.sh_size; at += sizeof(ElfW(Dyn))) {
      const auto entry = read<ElfW(Dyn)>(dynamic.sh_offset + at);
      if (entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH && entry.d_tag != DT_NEEDED)
        continue;
      require_bytes(strings.sh_offset + entry.d_un.d_val, 1);
      const std::string_view path = bytes_.c_str() + (strings.sh_offset + entry.d_un.d_val);
      if (path.find("$ORIGIN") != path.npos || path.find("${ORIGIN}") != path.npos) return true;
    }
    return false;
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
  void check_structure() const {}  // Other loaders check this themselves.
#endif

  std::string bytes_;
};

/// A library that was linked with -ffast-math makes its loading thread flush tiny numbers to zero.
inline SharedLibrary load_leaving_arithmetic(const std::string& path) {
  struct Arithmetic {
    Arithmetic() { std::fegetenv(&saved); }
    ~Arithmetic() { std::fesetenv(&saved); }
    std::fenv_t saved{};
  } const restored;
  // Without a folder, the loader would search the system's instead.
  return SharedLibrary(native_path(path).has_parent_path() ? path : "./" + path);
}

/// Like `open_registry`, with errors that leave the file's name to the caller.
inline const opwright_registry& load_registry(const std::string& path) {
  const LibraryFile file(path);
  file.check();
  const opwright_registry* (*exported)() = nullptr;
  try {
    exported =
        load_leaving_arithmetic(path).find<const opwright_registry*()>(OPWRIGHT_REGISTRY_SYMBOL);
  } catch (const Error& error) {
    if (file.torch_version().empty()) throw;
    fail({"it was built for PyTorch ", file.torch_version(),
          " and needs that version: ", error.what()});
  }
  if (exported == nullptr) {
    fail({"it does not export " OPWRIGHT_REGISTRY_SYMBOL ". Does a version script hide it?"});
  }
  const opwright_registry& registry = *exported();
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
