// The ops of this binary or of another, for a host that keeps them until the process ends.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <opwright/registry/catalog.hpp>
#include <opwright/registry/query.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

OPWRIGHT_COLD inline bool has_aten_ops(const opwright_registry& registry) {
  for (const opwright_declaration* declaration = next_declaration(registry, nullptr);
       declaration != nullptr; declaration = next_declaration(registry, declaration)) {
    if (declaration->signature != nullptr && declaration->signature->portable == 0) return true;
  }
  return false;
}

OPWRIGHT_COLD inline void require_no_errors(const std::vector<std::string>& errors) {
  std::string lines;
  for (const std::string& error : errors) append_item(lines, {error}, "\n");
  if (!lines.empty()) fail({lines});
}

/// Throws if a definition is wrong. Any thread may call it.
OPWRIGHT_COLD inline std::vector<const Op*> served_ops(const opwright_registry& registry) {
  if (&registry == &Registry::local().exported()) {
    const LocalCatalog catalog;
    catalog->update();
    require_no_errors(catalog->errors());
    return catalog->ops();
  }
  static std::mutex mutex;
  static auto& catalogs = *new std::map<const opwright_registry*, Catalog>;
  const std::lock_guard lock(mutex);
  Catalog& catalog = catalogs.try_emplace(&registry, registry).first->second;
  catalog.update();
  // Only the PyTorch host can judge all definitions of ATen ops, and it reports its own errors.
  if (!has_aten_ops(registry)) require_no_errors(catalog.errors());
  return catalog.ops();
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
