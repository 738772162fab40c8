// Reads a registry into ops, and keeps the errors of those that are wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/bind_rules.hpp>
#include <opwright/catalog/read_op.hpp>
#include <opwright/catalog/schema.hpp>
#include <opwright/define/registry.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool is_rule(const opwright_option& option) {
  return option.kind == OPWRIGHT_OPTION_BACKWARD || option.kind == OPWRIGHT_OPTION_JVP ||
         option.kind == OPWRIGHT_OPTION_VMAP || option.kind == OPWRIGHT_OPTION_DERIVED_BACKWARD ||
         option.kind == OPWRIGHT_OPTION_DERIVED_JVP;
}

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
      if (std::exchange(entry.op, nullptr) != nullptr) touch(entry);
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
    touch_dependents();
    std::vector<Entry*> touched = std::exchange(touched_, {});
    // Ops can name each other in a circle, so all are read before any is linked.
    for (Entry* entry : touched) read_definitions(*entry);
    for (Entry* entry : touched) finish(*entry, more_will_come);
    return news_;
  }

  /// The op with a name such as "demo::add.out", or null.
  const Op* find(const std::string& full_name) const {
    const Entry* entry = find_entry(full_name);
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
    for (const Entry* entry : touched_) {
      if (!entry->waits_for.empty()) errors.push_back(entry->waits_for);
    }
    return errors;
  }

 private:
  /// All that was declared under one name.
  struct Entry {
    std::string name;
    const opwright_declaration* accepted = nullptr;
    const Op* op = nullptr;
    Declarations definitions;  // Not yet accepted or refused.
    Declarations extensions;
    size_t earlier_extensions = 0;  // How many came before this update.
    Declarations implied;           // Instances of the first kernel of this name that was a rule.
    std::vector<Op*> drafts;        // One per definition, null if it was refused.
    std::string waits_for;          // An error that a later declaration can mend.
    bool touched = false;
    bool is_reported = true;
    bool is_defined_here = false;
  };

  Entry* find_entry(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }

  /// Creates the entry if there is none.
  Entry& entry_called(const std::string& name) {
    if (Entry* known = find_entry(name)) return *known;
    Entry& entry = entries_.emplace_back();
    entry.name = name;
    by_name_.emplace(entry.name, &entry);
    return entry;
  }

  void touch(Entry& entry) {
    if (!std::exchange(entry.touched, true)) touched_.push_back(&entry);
  }

  /// A rule is bound by position, so an op must be bound anew when its rule changes.
  void touch_dependents() {
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows, so this reaches a rule's rule too.
    for (size_t i = 0; i < touched_.size(); ++i) {
      if (touched_[i]->op == nullptr) continue;
      const std::string& rule = touched_[i]->name;
      for (Entry& entry : entries_) {
        const Op* op = entry.op;
        if (op == nullptr) continue;
        if (op->backward.name == rule || op->jvp.name == rule || op->vmap == rule) touch(entry);
      }
    }
  }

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
      Entry* rule = find_entry(*name);
      if (is_new && rule != nullptr && rule->op != nullptr && rule->op->as_is) touch(*rule);
    }
  }

  void read(const opwright_declaration& declaration) {
    if (declaration.kind == OPWRIGHT_FAILURE) return refuse(declaration, view(declaration.name));
    note_derivatives(declaration);
    Entry& entry = entry_called(declared_name(declaration));
    entry.is_reported = entry.is_reported && is_reported(declaration);
    if (declaration.kind == OPWRIGHT_DEFINITION) {
      entry.definitions.push_back(&declaration);
      entry.is_defined_here = true;
    } else if (declaration.kind == OPWRIGHT_EXTENSION) {
      entry.extensions.push_back(&declaration);
    } else if (entry.implied.empty() || place_of(*entry.implied[0]) == place_of(declaration)) {
      entry.implied.push_back(&declaration);
    }
    touch(entry);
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

  /// Lists the definitions to try, in order. One that was accepted is tried again, with what has
  /// been added to it, unless a new one is about to replace it.
  static void choose_definitions(Entry& entry) {
    Declarations& definitions = entry.definitions;
    if (definitions.empty()) {
      if (entry.accepted != nullptr) {
        definitions.push_back(entry.accepted);
      } else if (!entry.implied.empty()) {
        definitions.push_back(entry.implied[0]);
      }
    } else if (entry.accepted != nullptr && entry.accepted != definitions[0] &&
               (entry.op == nullptr || !entry.waits_for.empty())) {
      definitions.insert(definitions.begin(), entry.accepted);
    }
  }

  void read_definitions(Entry& entry) {
    choose_definitions(entry);
    for (const opwright_declaration* definition : entry.definitions) {
      Op*& draft = entry.drafts.emplace_back();
      try {
        const Options options = options_of(*definition, entry);
        Op op = read_op(*definition, options, installer_.read_schema);
        check_rule_places(definition->space, options);
        op.registry = registry_;
        op.is_derivative = derivatives_.contains(entry.name);
        draft = &ops_.emplace_back(std::move(op));
      } catch (const std::exception& error) {
        refuse(*definition, entry, error.what());
      }
    }
  }

  static bool can_replace(const Entry& entry, const Op* first, const Op& second) {
    if (first == nullptr) return true;
    const bool is_implied = first == entry.op && entry.accepted->kind == OPWRIGHT_IMPLIED;
    return is_implied || schema_text(*first) == schema_text(second);
  }

  /// Two files may each have a kernel of one name, and an op must not get the other's.
  void check_rule_places(opwright_text space, const Options& options) const {
    for (const opwright_option* option : options) {
      if (!is_rule(*option) || option->value.size == 0) continue;
      const Entry* rule = find_entry(concat({space, "::", option->key}));
      if (rule == nullptr || rule->implied.empty()) continue;
      const std::string first = place_of(*rule->implied[0]);
      if (first == view(option->value)) continue;
      fail({"its rule ", option->key, " (", option->value, ") is named like another (", first,
            "). Rename one"});
    }
  }

  /// The newest description of an op that a rule names.
  const Op* find_rule(const std::string& name) const {
    const Entry* entry = find_entry(name);
    if (entry == nullptr) return nullptr;
    const Op* rule = entry->op;
    for (const Op* draft : entry->drafts) {
      if (draft != nullptr && can_replace(*entry, rule, *draft)) rule = draft;
    }
    return rule;
  }

  /// Binds the rules of `op`. Returns the name of one that does not exist, or null.
  const std::string* link(Op& op) const {
    for (std::string* name : {&op.backward.name, &op.jvp.name, &op.vmap}) {
      if (name->empty()) continue;
      const Op* rule = find_rule(*name);
      if (rule == nullptr) {
        const Entry* entry = find_entry(*name);
        if (entry == nullptr || entry->is_reported) return name;
        name->clear();  // It is an ATen op, which could not run here anyway.
      } else if (name == &op.vmap) {
        check_vmap_rule(op, *rule);
        op.vmap_rule = rule;
      } else {
        const bool is_backward = name == &op.backward.name;
        DerivativeBinder(op, *rule, is_backward).bind(is_backward ? op.backward : op.jvp);
      }
    }
    return nullptr;
  }

  void accept(Entry& entry, const opwright_declaration& definition, const Op& op) {
    if (!can_replace(entry, entry.op, op)) {
      fail({"it is already defined with another schema, which stays\n  first   ",
            schema_text(*entry.op), " (", entry.op->place, ")\n  second  ", schema_text(op)});
    }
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
        if (const std::string* missing = link(*entry.drafts[i])) {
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
      touch(entry);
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
  std::list<Entry> entries_;  // In the order of declaration.
  std::map<std::string_view, Entry*> by_name_;
  std::vector<Entry*> touched_;  // Between updates: those that wait.
  std::set<std::string> derivatives_;
  std::list<Op> ops_;
  std::vector<std::string> errors_;
  std::string news_;
  bool changed_ = false;
};

OPWRIGHT_END_DETAIL
