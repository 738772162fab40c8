// Lists the ops of this binary, and defines ops at run time.
#pragma once

#include <cstdio>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/catalog.hpp>
#include <opwright/define/library.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// What the registry knows of an op.
struct OPWRIGHT_VISIBLE OpInfo {
  std::string name;                  ///< As in "demo::add" or "demo::add.out".
  std::string schema;                ///< In PyTorch's notation.
  std::vector<std::string> devices;  ///< Dispatch keys such as "CPU", or just "any".
  std::vector<std::string> dtypes;   ///< What `T` can be, as in "float32".
  std::string place;                 ///< "file:line" of its function or definition.
  std::string doc;                   ///< What `.doc()` gave.
};

namespace detail::inline OPWRIGHT_DETAIL_RELEASE {

inline void add_once(std::vector<std::string>& list, std::string_view item) {
  for (const std::string& other : list) {
    if (other == item) return;
  }
  list.emplace_back(item);
}

inline OpInfo info_of(const Op& op) {
  OpInfo info{op.full_name(), schema_text(op), {}, {}, op.place, valid_text(op.doc)};
  if (op.mode != Op::Mode::kernels) add_once(info.devices, "any");
  for (const bool bodies : {true, false}) {
    for (const Kernel& kernel : op.kernels) {
      if (kernel.is_body() != bodies || kernel.device == kFakeDevice) continue;
      if (op.mode == Op::Mode::kernels) add_once(info.devices, kernel.device);
      if (kernel.portable() != nullptr && kernel.element_type() != OPWRIGHT_NO_DTYPE) {
        add_once(info.dtypes, dtype_info(kernel.element_type()).name);
      }
    }
  }
  if (op.metal != nullptr) add_once(info.devices, kMps.name);
  return info;
}

/// The catalog of this binary, locked while this object lives.
class LocalCatalog {
 public:
  LocalCatalog() : lock_(state().mutex) {}

  Catalog* operator->() const { return &state().catalog; }

  /// Brings the catalog up to date, and prints errors that no caller could be told of.
  const LocalCatalog& refreshed() const {
    const std::string errors = state().catalog.update();
    if (!errors.empty()) std::fprintf(stderr, "opwright: %s\n", errors.c_str());
    return *this;
  }

 private:
  struct State {
    std::mutex mutex;
    Catalog catalog{Registry::local().exported()};
  };

  // Never destroyed: a host may call an op while the process ends.
  static State& state() {
    static State& state = *new State;
    return state;
  }

  std::lock_guard<std::mutex> lock_;
};

/// Registers what a block declared, and returns its errors. The lock keeps out those of others.
inline std::string publish_now(Block& block) {
  const LocalCatalog catalog;
  catalog.refreshed();
  block.publish();
  return catalog->update();
}

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE

/// The ops that this binary defines.
inline std::vector<OpInfo> ops() {
  const detail::LocalCatalog catalog;
  std::vector<OpInfo> infos;
  for (const detail::Op* op : catalog.refreshed()->ops()) infos.push_back(detail::info_of(*op));
  return infos;
}

/// The op of this binary with a name such as "demo::add" or "demo::add.out".
inline std::optional<OpInfo> find_op(const std::string& name) {
  const detail::LocalCatalog catalog;
  const detail::Op* op = catalog.refreshed()->find(name);
  if (op == nullptr) return std::nullopt;
  return detail::info_of(*op);
}

/// What is wrong with this binary's definitions. An op with an error is not registered.
inline std::vector<std::string> definition_errors() {
  return detail::LocalCatalog().refreshed()->errors();
}

/// Runs `body(Library&)` as a library block, now. Throws Error if a definition is wrong; the other
/// ops are registered all the same. If `body` throws, none is.
template <class Body>
// NOLINTNEXTLINE(performance-unnecessary-value-param): `body` may be a mutable lambda.
void define(std::string_view space, Body body, detail::Place place = detail::Place()) {
  detail::Block block(space);
  try {
    Library library(block);
    body(library);
  } catch (...) {
    block.abandon("the library block threw", place);
    detail::publish_now(block);
    throw;
  }
  if (const std::string errors = detail::publish_now(block); !errors.empty()) throw Error(errors);
}

OPWRIGHT_END_NAMESPACE
