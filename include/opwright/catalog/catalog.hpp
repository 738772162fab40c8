// Reads a registry into ops, and keeps the errors of those that are wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/link_rules.hpp>
#include <opwright/define/registry.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Which definitions a catalog reports the errors of.
enum class Reported : uint8_t {
  all,
  portable,  // Only the PyTorch host can judge every ATen op, and it reports on those itself.
};

/// The ops of one registry. An Op lives as long as its catalog, even after it is replaced. The
/// caller keeps other threads out.
class Catalog {
 public:
  /// Throws if the registry has a format that this release cannot read.
  explicit Catalog(const opwright_registry& registry, Reported reported = Reported::all)
      : registry_(&registry), reported_(reported) {
    if (registry.format_version > OPWRIGHT_FORMAT_VERSION) {
      fail({"the library has format version ", registry.format_version,
            ", but this release of opwright reads up to ", OPWRIGHT_FORMAT_VERSION,
            ". Upgrade opwright, or rebuild the library"});
    }
  }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  /// From now on, each update hands its ops to `installer`, starting with those already read.
  void install_with(const Installer& installer) {
    installer_ = installer;
    changed_ = true;
    for (Entry& entry : entries_) {
      if (std::exchange(entry.op, nullptr) != nullptr) entries_.touch(entry);
    }
  }

  /// Reads what was declared since the last update. Returns the new errors, one per line.
  /// With `more_will_come`, those leave out what a later declaration can mend.
  std::string update(bool more_will_come = false) {
    news_.clear();
    while (const opwright_declaration* next = next_declaration(*registry_, last_read_)) {
      read(*(last_read_ = next));
    }
    if (!std::exchange(changed_, false)) return news_;
    const std::vector<Entry*> touched = entries_.take_touched();
    // Ops can name each other in a circle, so all are read before any is linked.
    for (Entry* entry : touched) read_definitions(*entry);
    for (Entry* entry : touched) finish(*entry, more_will_come);
    return news_;
  }

  /// The op with a name such as "demo::add.out", or null.
  const Op* find(const std::string& full_name) const {
    const Entry* entry = entries_.find(full_name);
    return entry != nullptr ? entry->op : nullptr;
  }

  /// In the order of declaration.
  std::vector<const Op*> ops() const {
    std::vector<const Op*> ops;
    for (const Entry& entry : entries_) {
      if (entry.op != nullptr) ops.push_back(entry.op);
    }
    return ops;
  }

  /// The refusals so far, then what still waits for a later declaration.
  std::vector<std::string> errors() const {
    std::vector<std::string> errors = errors_;
    for (const Entry* entry : entries_.touched()) {
      if (!entry->waits_for.empty()) errors.push_back(entry->waits_for);
    }
    return errors;
  }

 private:
  static std::string located(const opwright_declaration& declaration, std::string_view message) {
    if (declaration.kind == OPWRIGHT_FAILURE) {
      return concat({declaration.space, " (", place_of(declaration), "): ", message});
    }
    return concat({declared_name(declaration), " (", place_of(declaration), "): ", message});
  }

  bool is_reported(const opwright_declaration& declaration) const {
    const opwright_signature* signature = declaration.signature;
    return reported_ == Reported::all || signature == nullptr || signature->portable != 0;
  }

  void refuse(const opwright_declaration& declaration, std::string_view message) {
    if (!is_reported(declaration)) return;
    errors_.push_back(valid_text(located(declaration, message)));
    append_item(news_, {errors_.back()}, "\n");
  }

  void refuse(const opwright_declaration& definition, const Entry& entry, std::string message) {
    for (const opwright_declaration* extension : extensions_of(entry)) {
      append(message, {"\n  m.impl() adds to it at ", place_of(*extension)});
    }
    refuse(definition, message);
  }

  /// An `.as_is()` op is read again once it is known to be a derivative.
  void note_derivatives(const opwright_declaration& declaration) {
    for (const auto* option = declaration.options; option != nullptr; option = option->next) {
      if (option->kind != OPWRIGHT_OPTION_BACKWARD && option->kind != OPWRIGHT_OPTION_JVP) continue;
      const auto [name, is_new] =
          derivatives_.insert(concat({declaration.space, "::", option->key}));
      Entry* rule = entries_.find(*name);
      if (is_new && rule != nullptr && rule->op != nullptr && rule->op->as_is)
        entries_.touch(*rule);
    }
  }

  void read(const opwright_declaration& declaration) {
    if (declaration.kind == OPWRIGHT_FAILURE) return refuse(declaration, view(declaration.name));
    note_derivatives(declaration);
    Entry& entry = entries_.called(declared_name(declaration));
    entry.is_reported = entry.is_reported && is_reported(declaration);
    if (declaration.kind == OPWRIGHT_DEFINITION) {
      entry.definitions.push_back(&declaration);
      entry.is_defined_here = true;
    } else if (declaration.kind == OPWRIGHT_EXTENSION) {
      entry.extensions.push_back(&declaration);
    } else if (entry.implied.empty() || place_of(*entry.implied[0]) == place_of(declaration)) {
      entry.implied.push_back(&declaration);
    }
    entries_.touch(entry);
    changed_ = true;
  }

  /// The `m.impl`s of this library, then those of others.
  Declarations extensions_of(const Entry& entry) const {
    Declarations all = entry.extensions;
    if (installer_.claim == nullptr) return all;
    for (const opwright_declaration* offered : installer_.claim(entry.name)) all.push_back(offered);
    return all;
  }

  Options options_of(const opwright_declaration& definition, const Entry& entry) const {
    Options options;
    const auto add = [&](const opwright_declaration& from) {
      for (const auto* option = from.options; option != nullptr; option = option->next) {
        options.push_back(option);
      }
    };
    add(definition);
    for (const opwright_declaration* extension : extensions_of(entry)) add(*extension);
    // Each op that names this kernel as its rule brings it compiled for that op's dtypes.
    for (const opwright_declaration* instance : entry.implied) {
      if (instance != &definition && place_of(*instance) == place_of(definition)) add(*instance);
    }
    return options;
  }

  void read_definitions(Entry& entry) {
    entry.choose_definitions();
    for (const opwright_declaration* definition : entry.definitions) {
      Op*& draft = entry.drafts.emplace_back();
      try {
        const Options options = options_of(*definition, entry);
        Op op = read_op(*definition, options, installer_.read_schema);
        check_rule_places(entries_, definition->space, options);
        op.registry = registry_;
        op.is_derivative = derivatives_.contains(entry.name);
        draft = &ops_.emplace_back(std::move(op));
      } catch (const std::exception& error) {
        refuse(*definition, entry, error.what());
      }
    }
  }

  void accept(Entry& entry, const opwright_declaration& definition, const Op& op) {
    if (const std::string conflict = entry.conflict(entry.op, op); !conflict.empty())
      fail({conflict});
    if (installer_.install != nullptr) installer_.install(op);
    entry.op = &op;
    entry.accepted = &definition;
  }

  bool defines_ops_in(opwright_text space) const {
    const std::string prefix = concat({space, "::"});
    for (const Entry& entry : entries_) {
      if (entry.is_defined_here && entry.name.starts_with(prefix)) return true;
    }
    return false;
  }

  /// Passes on extensions that have no definition here. Returns why they must wait, or nothing.
  std::string hand_over(Entry& entry) {
    // Among a library's own ops, an unknown name is more likely misspelt than still to be loaded.
    const bool may_come_later = !defines_ops_in(entry.extensions[0]->space);
    if (reported_ == Reported::portable && may_come_later) return {};
    for (; !entry.extensions.empty(); entry.extensions.erase(entry.extensions.begin())) {
      const opwright_declaration& extension = *entry.extensions[0];
      try {
        if (installer_.offer && installer_.offer(extension, *registry_, may_come_later)) continue;
        return located(extension,
                       "m.impl() names no op of this library. If another one in this namespace "
                       "defines it, load that first");
      } catch (const std::exception& error) {
        refuse(extension, error.what());
      }
    }
    entry.earlier_extensions = 0;
    return {};
  }

  /// Accepts or refuses each definition. Returns why the newest must wait, or nothing.
  std::string settle(Entry& entry) {
    const Declarations definitions = std::exchange(entry.definitions, {});
    if (definitions.empty()) return hand_over(entry);
    std::string reason;
    for (size_t i = 0; i < definitions.size(); ++i) {
      if (entry.drafts[i] == nullptr) continue;
      try {
        if (const std::string* missing = link_rules(entries_, *entry.drafts[i])) {
          entry.definitions = {definitions[i]};
          reason = located(*definitions[i], concat({*missing, " is not defined"}));
        } else {
          accept(entry, *definitions[i], *entry.drafts[i]);
          entry.definitions.clear();
          reason.clear();
        }
      } catch (const std::exception& error) {
        refuse(*definitions[i], entry, error.what());
      }
    }
    return reason;
  }

  void finish(Entry& entry, bool more_will_come) {
    const Op* const before = entry.op;
    std::string reason = settle(entry);
    if (!entry.is_reported) reason.clear();
    entry.drafts.clear();
    entry.touched = false;
    if (!reason.empty()) {
      if (reason != entry.waits_for && !more_will_come) append_item(news_, {reason}, "\n");
      entries_.touch(entry);
    } else if (entry.op == before) {
      // Extensions that were refused must not spoil later definitions.
      entry.extensions.resize(entry.earlier_extensions);
    }
    entry.waits_for = reason;
    entry.earlier_extensions = entry.extensions.size();
  }

  const opwright_registry* registry_;
  Reported reported_;
  const opwright_declaration* last_read_ = nullptr;
  Installer installer_;
  Entries entries_;
  std::set<std::string> derivatives_;
  std::list<Op> ops_;
  std::vector<std::string> errors_;
  std::string news_;
  bool changed_ = false;
};

OPWRIGHT_END_DETAIL
