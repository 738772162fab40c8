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

#include <opwright/hosts/torch/box.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

struct Operator;

/// Tells releases apart.
inline constexpr int kRelease =
    (OPWRIGHT_VERSION_MAJOR * 1000 + OPWRIGHT_VERSION_MINOR) * 1000 + OPWRIGHT_VERSION_PATCH;

/// Runs one definition of an op. It lives until the process ends.
class Handler {
 public:
  /// `key` is the one that it was registered for.
  virtual void call(c10::DispatchKey key, const c10::OperatorHandle& handle,
                    c10::DispatchKeySet keys, Stack& stack) const = 0;
  /// The dictionary that `opwright::describe` returns.
  virtual IValue describe() const = 0;
  /// Null unless the op was built with the caller's release, and so has its layout.
  virtual const Operator* internals(int release) const = 0;

 protected:
  ~Handler() = default;
};

/// A name in the dispatcher, for good. A later definition swaps the handler.
struct Slot {
  c10::OperatorHandle handle;
  std::atomic<const Handler*> handler = nullptr;
  std::atomic<size_t> fingerprint = 0;  // Of the schema.
};

struct Registration {
  std::string name;
  c10::FunctionSchema schema;
  std::string schema_text;
  std::string place;
  std::vector<at::Tag> tags;
  std::vector<c10::DispatchKey> keys;
  const Handler* handler;
  bool inner;  // Hidden behind a wrapper, so its schema may change.
};

class Hub {
 public:
  using ErrorSource = std::vector<std::string> (*)();

  /// Creates the slot if there is none.
  virtual Slot& slot(const std::string& name) = 0;
  /// Registers all, or throws and registers none. It moves from the list, which callers of every
  /// release pass as a temporary.
  virtual void bind(std::vector<Registration>&& registrations) = 0;
  /// Adds to what `opwright::errors` returns.
  virtual void watch(ErrorSource source) = 0;
  /// Prints errors, unless someone who is loading a library will raise them.
  virtual void report(const std::string& errors) = 0;

 protected:
  ~Hub() = default;
};

inline size_t fingerprint_of(const std::string& schema_text) {
  return std::hash<std::string>()(schema_text);
}

OPWRIGHT_COLD inline IValue string_list(const std::vector<std::string>& strings) {
  Stack items;
  for (const std::string& text : strings) push(items, text);
  return list_of(c10::StringType::get(), std::move(items));
}

/// Finds an op of PyTorch or of the hub.
OPWRIGHT_COLD inline c10::OperatorHandle find_handle(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

/// Calls an op through the dispatcher, whose code is large.
OPWRIGHT_GLUE inline void call_boxed(const c10::OperatorHandle& handle, Stack& stack) {
  handle.callBoxed(stack);
}

OPWRIGHT_COLD inline Hub& ask_for_hub() {
  // No mode that traces or fakes ops is to see this call.
  const c10::impl::ForceDispatchKeyGuard plain({}, {});
  Stack stack;
  call_boxed(find_handle("opwright::_hub_v1"), stack);
  return *reinterpret_cast<Hub*>(stack[0].toInt());  // NOLINT(performance-no-int-to-ptr)
}

/// The hub of this process, once a host has started.
OPWRIGHT_COLD inline Hub& running_hub() {
  static Hub& hub = ask_for_hub();
  return hub;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
