// Where a library leaves an `m.impl` for the op of another, which may be loaded before or after it.
//
// Libraries of different releases meet here: no virtual function in this file may change.
#pragma once

#include <string>

#include <opwright/catalog/catalog.hpp>
#include <opwright/hosts/torch/hub/hub.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Its functions are those of an Installer.
class Extensions {
 public:
  virtual bool offer(const opwright_declaration& extension, const opwright_registry& registry,
                     bool may_come_later) = 0;
  virtual Declarations claim(const std::string& full_name) = 0;

 protected:
  ~Extensions() = default;
};

/// Those of this process, once a host has started.
inline Extensions& running_extensions() {
  static auto& extensions = ask_for<Extensions>("opwright::_extensions_v1");
  return extensions;
}

inline bool offer_extension(const opwright_declaration& extension,
                            const opwright_registry& registry, bool may_come_later) {
  return running_extensions().offer(extension, registry, may_come_later);
}

inline Declarations claim_extensions(const std::string& full_name) {
  return running_extensions().claim(full_name);
}

OPWRIGHT_END_DETAIL
