// The one object that all opwright libraries in a process share. It owns the registrations in the
// dispatcher, so that any library can replace an op of another.
//
// Libraries of different releases meet here: no layout or virtual function in this file may change.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/api/box.hpp>

OPWRIGHT_BEGIN_DETAIL

struct Provenance;

/// Tells releases apart.
inline constexpr int kRelease =
    (OPWRIGHT_VERSION_MAJOR * 1000 + OPWRIGHT_VERSION_MINOR) * 1000 + OPWRIGHT_VERSION_PATCH;

/// Routes the calls of one definition of an op by their dispatch key. It lives until the process
/// ends.
class Router {
 public:
  /// `key` is the one that it was registered for.
  virtual void call(c10::DispatchKey key, const c10::OperatorHandle& handle,
                    c10::DispatchKeySet keys, Stack& stack) const = 0;
  /// The dictionary that `opwright::describe` returns.
  virtual IValue describe() const = 0;
  /// Its TorchOp. Null unless the op was built with the caller's release, and so has its layout.
  virtual const Provenance* internals(int release) const = 0;

 protected:
  ~Router() = default;
};

/// A name in the dispatcher, for good. A later definition swaps the router.
struct DispatcherName {
  c10::OperatorHandle handle;
  std::atomic<const Router*> router = nullptr;
  std::atomic<size_t> fingerprint = 0;  // Of the schema.
};

struct NameDefinition {
  std::string name;
  c10::FunctionSchema schema;
  std::string schema_text;
  std::string place;
  std::vector<at::Tag> tags;
  std::vector<c10::DispatchKey> keys;
  const Router* router;
  bool inner;  // No caller knows it, so its schema may change.
};

class Hub {
 public:
  using ErrorSource = std::vector<std::string> (*)();

  /// Creates it if there is none.
  virtual DispatcherName& reserve(const std::string& name) = 0;
  /// Registers all, or throws and registers none. It moves from the list, which callers of every
  /// release pass as a temporary.
  virtual void bind(std::vector<NameDefinition>&& definitions) = 0;
  /// Adds to what `opwright::errors` returns.
  virtual void watch(ErrorSource source) = 0;
  /// Prints errors, unless someone who is loading a library will raise them.
  virtual void report(const std::string& errors) = 0;

 protected:
  ~Hub() = default;
};

/// "demo::add.out" in two parts.
inline c10::OperatorName operator_name(const std::string& full_name) {
  const size_t dot = full_name.find('.');
  return {full_name.substr(0, dot), dot == std::string::npos ? "" : full_name.substr(dot + 1)};
}

inline size_t fingerprint_of(const std::string& schema_text) {
  return std::hash<std::string>()(schema_text);
}

inline IValue string_list(const std::vector<std::string>& strings) {
  Stack items;
  for (const std::string& text : strings) items.emplace_back(text);
  return list_of(c10::StringType::get(), std::move(items));
}

/// Finds an op of PyTorch or of the hub.
inline c10::OperatorHandle find_handle(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

/// The object whose address an op of the hub returns.
template <class Shared>
Shared& ask_for(const char* op) {
  // No mode that traces or fakes ops is to see this call.
  const ForceKeys plain({}, {});
  Stack stack;
  find_handle(op).callBoxed(stack);
  return *reinterpret_cast<Shared*>(stack[0].toInt());  // NOLINT(performance-no-int-to-ptr)
}

/// The hub of this process, once a host has started.
inline Hub& running_hub() {
  static Hub& hub = ask_for<Hub>("opwright::_hub_v1");
  return hub;
}

OPWRIGHT_END_DETAIL
