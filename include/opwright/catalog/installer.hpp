// What a catalog asks of the host that registers its ops.
#pragma once

#include <string>
#include <vector>

#include <opwright/catalog/read_op.hpp>

OPWRIGHT_BEGIN_DETAIL

using Declarations = std::vector<const opwright_declaration*>;

/// What the host that registers a catalog's ops does for it.
struct Installer {
  SchemaReader read_schema = nullptr;
  void (*install)(const Op& op) = nullptr;  // It throws to refuse the op.
  /// Takes an `m.impl` for the op of another library, or throws. Unless that `may_come_later`, it
  /// returns false if there is no such op.
  bool (*offer)(const opwright_declaration& extension, const opwright_registry& registry,
                bool may_come_later) = nullptr;
  /// What other libraries have offered for an op.
  Declarations (*claim)(const std::string& full_name) = nullptr;
};

OPWRIGHT_END_DETAIL
