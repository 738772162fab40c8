// The Hub of the library that is loaded first.
#pragma once

#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/query.hpp>
#include <opwright/hosts/torch/hub/hub.hpp>

OPWRIGHT_BEGIN_DETAIL

/// What the dispatcher holds for one key of one name.
class Trampoline final : public c10::OperatorKernel {
 public:
  Trampoline(const DispatcherName& name, c10::DispatchKey key) : name_(&name), key_(key) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) const {
    name_->router.load(std::memory_order_acquire)->call(key_, handle, keys, *stack);
  }

 private:
  const DispatcherName* name_;
  c10::DispatchKey key_;
};

inline c10::RegistrationHandleRAII register_kernel(const c10::OperatorName& name,
                                                   c10::DispatchKey key, c10::BoxedKernel kernel,
                                                   std::string_view place) {
  return c10::Dispatcher::singleton().registerImpl(
      name, key, c10::KernelFunction::makeFromBoxedKernel(std::move(kernel)), std::nullopt, nullptr,
      std::string(place));
}

class NameTable final : public Hub {
 public:
  using Names = std::vector<std::string>;

  DispatcherName& reserve(const std::string& name) override {
    const std::lock_guard lock(mutex_);
    return entry(name).name;
  }

  void bind(std::vector<NameDefinition>&& definitions) override {
    const std::lock_guard lock(mutex_);
    for (const NameDefinition& definition : definitions) take_from_stable_adapter(definition);
    for (const NameDefinition& definition : definitions) check(definition);
    for (NameDefinition& definition : definitions) {
      install(entry(definition.name), definition);
      if (!source_.empty() && !definition.inner) add_once(loaded_, definition.name);
    }
  }

  void watch(ErrorSource source) override {
    const std::lock_guard lock(mutex_);
    error_sources_.push_back(source);
  }

  void report(const std::string& errors) override {
    const std::lock_guard lock(mutex_);
    if (!errors.empty() && source_.empty()) std::fprintf(stderr, "opwright: %s\n", errors.c_str());
  }

  Names names() {
    const std::lock_guard lock(mutex_);
    Names names;
    for (const auto& [name, each] : entries_) {
      if (each.definition && !each.inner) names.emplace_back(name);
    }
    return names;
  }

  IValue describe(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(name);
    if (found == entries_.end() || !found->second.definition) fail({name, " is no opwright op"});
    return found->second.name.router.load()->describe();
  }

  Names errors() {
    // A source takes its catalog's lock, and who holds that may be waiting for this one.
    Names errors;
    for (size_t i = 0; const ErrorSource source = error_source(i); ++i) {
      for (const std::string& error : source()) errors.emplace_back(error);
    }
    return errors;
  }

  /// Until `end_load`, definitions belong to `source`, and may change the schemas that it gave.
  void begin_load(const std::string& source) {
    Names known = errors();
    const std::lock_guard lock(mutex_);
    source_ = source;
    known_errors_.swap(known);
    loaded_.clear();
  }

  /// The names that were defined, and the errors that came up, since `begin_load`.
  std::pair<Names, Names> end_load() {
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
    explicit Entry(const c10::OperatorName& parts)
        : reservation(c10::Dispatcher::singleton().registerName(parts)),
          name{*c10::Dispatcher::singleton().findOp(parts)} {}

    // Python keeps handles, which stay valid only while something is registered for the name.
    c10::RegistrationHandleRAII reservation;
    DispatcherName name;
    std::optional<c10::RegistrationHandleRAII> definition;
    std::vector<c10::RegistrationHandleRAII> kernels;
    std::vector<c10::DispatchKey> keys;
    std::vector<at::Tag> tags;
    std::string schema_text;
    std::string place;
    std::string source;
    bool inner = false;
  };

  /// Null behind the last.
  ErrorSource error_source(size_t index) {
    const std::lock_guard lock(mutex_);
    return index < error_sources_.size() ? error_sources_[index] : nullptr;
  }

  /// Whether the error came up before this load. Each earlier one accounts for it only once.
  bool strike_known(const std::string& error) {
    for (std::string& known : known_errors_) {
      if (known != error) continue;
      known.clear();
      return true;
    }
    return false;
  }

  Entry& entry(const std::string& name) {
    if (const auto known = entries_.find(name); known != entries_.end()) return known->second;
    return entries_.try_emplace(name, operator_name(name)).first->second;
  }

  /// The stable adapter gives up all names of an op, or says why it does not.
  void take_from_stable_adapter(const NameDefinition& next) {
    const Entry& first = entry(next.name);
    if (next.inner || first.definition || !first.name.handle.hasSchema()) return;
    const auto release = c10::Dispatcher::singleton().findSchema({"opwright_stable::release", ""});
    if (!release) return;
    const ForceKeys plain({}, {});
    Stack stack{next.name, next.schema_text, source_};
    release->callBoxed(stack);
    if (!stack[0].toStringRef().empty()) fail({stack[0].toStringRef()});
  }

  void check(const NameDefinition& next) {
    const Entry& first = entry(next.name);
    if (!first.definition) {
      if (!first.name.handle.hasSchema()) return;
      fail({next.name, " is already defined without opwright (", first.name.handle.debug(), ")"});
    }
    if (first.inner != next.inner) {
      fail({"the name ", next.name, " is also needed by the op at ", first.place});
    }
    const bool reloaded = !source_.empty() && first.source == source_;
    if (next.inner || reloaded) return;
    const std::string conflict = schema_conflict(first.schema_text, first.place, next.schema_text);
    if (!conflict.empty()) fail({conflict});
  }

  // With the same schema, tags and keys this only swaps a pointer, so other threads may be calling.
  void install(Entry& entry, NameDefinition& next) {
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    if (entry.schema_text != next.schema_text || entry.tags != next.tags) {
      // If the dispatcher refuses the new schema, the name is left without a definition.
      entry.definition.reset();
      entry.schema_text.clear();
      entry.name.fingerprint = 0;
      entry.definition.emplace(
          dispatcher.registerDef(std::move(next.schema), next.place, next.tags));
      entry.name.fingerprint = fingerprint_of(next.schema_text);
    }
    entry.name.router.store(next.router, std::memory_order_release);
    if (entry.keys != next.keys) {
      entry.kernels.clear();
      for (const c10::DispatchKey key : next.keys) {
        auto kernel =
            c10::BoxedKernel::makeFromFunctor(std::make_unique<Trampoline>(entry.name, key));
        entry.kernels.push_back(
            register_kernel(entry.name.handle.operator_name(), key, std::move(kernel), next.place));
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
  std::map<std::string, Entry> entries_;
  std::vector<ErrorSource> error_sources_;
  std::string source_;
  Names loaded_;
  Names known_errors_;
};

OPWRIGHT_END_DETAIL
