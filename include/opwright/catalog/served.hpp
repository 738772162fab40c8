// The ops of this binary or of another, for a host that keeps them until the process ends.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <opwright/catalog/catalog.hpp>
#include <opwright/catalog/query.hpp>

OPWRIGHT_BEGIN_DETAIL

inline void require_no_errors(const std::vector<std::string>& errors) {
  std::string lines;
  for (const std::string& error : errors) append_item(lines, {error}, "\n");
  if (!lines.empty()) fail({lines});
}

/// Throws if a definition is wrong. Any thread may call it.
inline std::vector<const Op*> served_ops(const opwright_registry& registry) {
  if (&registry == &Registry::local().exported()) {
    const LocalCatalog catalog;
    catalog->update();
    require_no_errors(catalog->errors());
    return catalog->ops();
  }
  static std::mutex mutex;
  static auto& catalogs = *new std::map<const opwright_registry*, Catalog>;
  const std::lock_guard lock(mutex);
  Catalog& catalog = catalogs.try_emplace(&registry, registry, Reported::portable).first->second;
  catalog.update();
  require_no_errors(catalog.errors());
  return catalog.ops();
}

OPWRIGHT_END_DETAIL
