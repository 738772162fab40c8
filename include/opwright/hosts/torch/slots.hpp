// The Hub of the library that is loaded first.
#pragma once

#include <cstdio>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/base/index.hpp>
#include <opwright/hosts/torch/hub.hpp>
#include <opwright/registry/query.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// What the dispatcher holds for one key of one slot.
class Trampoline final : public c10::OperatorKernel {
 public:
  Trampoline(const Slot& slot, c10::DispatchKey key) : slot_(&slot), key_(key) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) const {
    slot_->handler.load(std::memory_order_acquire)->call(key_, handle, keys, *stack);
  }

 private:
  const Slot* slot_;
  c10::DispatchKey key_;
};

OPWRIGHT_COLD inline c10::RegistrationHandleRAII register_kernel(const c10::OperatorName& name,
                                                                 c10::DispatchKey key,
                                                                 c10::BoxedKernel kernel,
                                                                 std::string_view place) {
  return c10::Dispatcher::singleton().registerImpl(
      name, key, c10::KernelFunction::makeFromBoxedKernel(std::move(kernel)), std::nullopt, nullptr,
      std::string(place));
}

class SlotTable final : public Hub {
 public:
  using Names = std::vector<std::string>;

  OPWRIGHT_COLD Slot& slot(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    return entry(name).slot;
  }

  OPWRIGHT_COLD void bind(std::vector<Registration>&& registrations) override {
    const std::lock_guard lock(mutex_);
    for (const Registration& registration : registrations) check(registration);
    for (Registration& registration : registrations) {
      install(entry(registration.name), registration);
      if (!source_.empty() && !registration.inner) add_once(loaded_, registration.name);
    }
  }

  OPWRIGHT_COLD void watch(ErrorSource source) override {
    const std::lock_guard lock(mutex_);
    error_sources_.push_back(source);
  }

  OPWRIGHT_COLD void report(const std::string& errors) override {
    const std::lock_guard lock(mutex_);
    if (!errors.empty() && source_.empty()) std::fprintf(stderr, "opwright: %s\n", errors.c_str());
  }

  OPWRIGHT_COLD Names names() {
    const std::lock_guard lock(mutex_);
    Names names;
    for (const auto& [name, each] : entries_) {
      if (each->definition && !each->inner) add_text(names, name);
    }
    return names;
  }

  OPWRIGHT_COLD IValue describe(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const Entry* found = entries_.find(name);
    if (found == nullptr || !found->definition) fail({name, " is no opwright op"});
    return found->slot.handler.load()->describe();
  }

  OPWRIGHT_COLD Names errors() {
    // A source takes its catalog's lock, and who holds that may be waiting for this one.
    Names errors;
    for (size_t i = 0; const ErrorSource source = error_source(i); ++i) {
      for (const std::string& error : source()) add_text(errors, error);
    }
    return errors;
  }

  /// Until `end_load`, definitions belong to `source`, and may change the schemas that it gave.
  OPWRIGHT_COLD void begin_load(const std::string& source) {
    Names known = errors();
    const std::lock_guard lock(mutex_);
    source_ = source;
    known_errors_.swap(known);
    loaded_.clear();
  }

  /// The names that were defined, and the errors that came up, since `begin_load`.
  OPWRIGHT_COLD std::pair<Names, Names> end_load() {
    const Names all = errors();
    const std::lock_guard lock(mutex_);
    source_.clear();
    Names news;
    for (const std::string& error : all) {
      if (!strike_known(error)) add_once(news, error);
    }
    return {std::move(loaded_), std::move(news)};
  }

 private:
  struct Entry {
    // Python keeps handles, which stay valid only while something is registered for the name.
    c10::RegistrationHandleRAII reservation;
    std::string name;
    Slot slot;
    std::optional<c10::RegistrationHandleRAII> definition{};
    Sequence<c10::RegistrationHandleRAII> kernels{};
    std::vector<c10::DispatchKey> keys{};
    std::vector<at::Tag> tags{};
    std::string schema_text{};
    std::string place{};
    std::string source{};
    bool inner = false;
  };

  /// Null behind the last.
  OPWRIGHT_COLD ErrorSource error_source(size_t index) {
    const std::lock_guard lock(mutex_);
    return index < error_sources_.size() ? error_sources_[index] : nullptr;
  }

  /// Whether the error came up before this load. Each earlier one accounts for it only once.
  OPWRIGHT_COLD bool strike_known(const std::string& error) {
    for (std::string& known : known_errors_) {
      if (known != error) continue;
      known.clear();
      return true;
    }
    return false;
  }

  OPWRIGHT_COLD Entry& entry(const std::string& name) {
    if (Entry* known = entries_.find(name)) return *known;
    const size_t dot = name.find('.');
    const c10::OperatorName parts(name.substr(0, dot),
                                  dot == std::string::npos ? "" : name.substr(dot + 1));
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    auto* added = new Entry{dispatcher.registerName(parts), name, {*dispatcher.findOp(parts)}};
    entries_.set(added->name, added);
    return *added;
  }

  OPWRIGHT_COLD void check(const Registration& next) {
    const Entry& first = entry(next.name);
    if (!first.definition) {
      if (!first.slot.handle.hasSchema()) return;
      fail({next.name, " is already defined without opwright (", first.slot.handle.debug(), ")"});
    }
    if (first.inner != next.inner) {
      fail({"the name ", next.name, " is also needed by the op at ", first.place});
    }
    const bool reloaded = !source_.empty() && first.source == source_;
    if (first.schema_text == next.schema_text || next.inner || reloaded) return;
    fail({"it is already defined with another schema, which stays\n  first   ", first.schema_text,
          " (", first.place, ")\n  second  ", next.schema_text});
  }

  // With the same schema, tags and keys this only swaps a pointer, so other threads may be calling.
  OPWRIGHT_COLD void install(Entry& entry, Registration& next) {
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    entry.slot.handler.store(next.handler, std::memory_order_release);
    if (entry.schema_text != next.schema_text || entry.tags != next.tags) {
      entry.definition.reset();
      entry.definition.emplace(
          dispatcher.registerDef(std::move(next.schema), next.place, next.tags));
      entry.slot.fingerprint = fingerprint_of(next.schema_text);
    }
    if (entry.keys != next.keys) {
      entry.kernels.truncate(0);
      for (const c10::DispatchKey key : next.keys) {
        auto kernel =
            c10::BoxedKernel::makeFromFunctor(std::make_unique<Trampoline>(entry.slot, key));
        entry.kernels.push_back(
            register_kernel(entry.slot.handle.operator_name(), key, std::move(kernel), next.place));
      }
    }
    entry.keys.swap(next.keys);
    entry.tags.swap(next.tags);
    entry.schema_text = next.schema_text;
    entry.place = next.place;
    entry.source = source_;
    entry.inner = next.inner;
  }

  std::mutex mutex_;
  Index<std::string_view, Entry> entries_;  // Never freed.
  Sequence<ErrorSource> error_sources_;
  std::string source_;
  Names loaded_;
  Names known_errors_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
