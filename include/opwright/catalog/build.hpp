// What a build is: the bytes of a library's file. Two loads of the same bytes are one build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>

#include <opwright/catalog/library_file.hpp>

OPWRIGHT_BEGIN_DETAIL

using Build = size_t;

/// A hash, which is the same in every process.
inline Build build_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

/// A library whose file cannot be read counts as new.
inline Build read_build(const opwright_registry& registry) {
  try {
    return build_of(LibraryFile(file_containing(&registry)).bytes());
  } catch (const Error&) {
    return reinterpret_cast<uintptr_t>(&registry);
  }
}

/// The file is read only at the first call, which is to come before anyone can replace it.
inline Build build_of(const opwright_registry& registry) {
  static std::mutex mutex;
  static auto& known = *new std::map<const opwright_registry*, Build>;
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = known.try_emplace(&registry);
  if (is_new) place->second = read_build(registry);
  return place->second;
}

OPWRIGHT_END_DETAIL
