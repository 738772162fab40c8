// Reads a registry into ops, and keeps the errors of those that are wrong.
#pragma once

#include <cstddef>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/registry/declarations.hpp>
#include <opwright/registry/derivative.hpp>
#include <opwright/registry/describe.hpp>
#include <opwright/registry/schema.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The ops of one registry. An Op lives as long as its catalog, even after it is replaced. The
/// caller keeps other threads out.
class Catalog {
 public:
  /// Hands an op to a host, which throws to refuse it.
  using Installer = void (*)(const Op& op);

  /// Throws if the registry has a format that this release cannot read.
  OPWRIGHT_COLD explicit Catalog(const opwright_registry& registry) : registry_(&registry) {
    if (registry.format_version > OPWRIGHT_FORMAT_VERSION) {
      fail({"the library has format version ", registry.format_version,
            ", but this release of opwright reads up to ", OPWRIGHT_FORMAT_VERSION,
            ". Upgrade opwright, or rebuild the library"});
    }
  }
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;
  OPWRIGHT_COLD ~Catalog() {
    for (const Op* op : owned_) delete op;
  }

  /// From now on, each update hands its ops to `installer`, starting with those already read.
  OPWRIGHT_COLD void install_with(Installer installer) {
    installer_ = installer;
    for (Entry* entry : order_) {
      if (std::exchange(entry->op, nullptr) != nullptr) touch(*entry);
    }
  }

  /// Reads what was declared since the last update. Returns the new errors, one per line.
  OPWRIGHT_COLD std::string update() {
    news_.clear();
    while (const opwright_declaration* next = next_declaration(*registry_, last_read_)) {
      read(*(last_read_ = next));
    }
    std::vector<Entry*> touched;
    touched.swap(touched_);
    // Ops can name each other in a circle, so all are described before any is linked.
    for (Entry* entry : touched) describe_definitions(*entry);
    for (Entry* entry : touched) finish(*entry);
    return news_;
  }

  /// The op with a name such as "demo::add.out", or null.
  OPWRIGHT_COLD const Op* find(const std::string& full_name) const {
    const auto found = entries_.find(full_name);
    return found != entries_.end() ? found->second.op : nullptr;
  }

  /// In the order of declaration.
  OPWRIGHT_COLD std::vector<const Op*> ops() const {
    std::vector<const Op*> ops;
    for (const Entry* entry : order_) {
      if (entry->op != nullptr) ops.push_back(entry->op);
    }
    return ops;
  }

  OPWRIGHT_COLD std::vector<std::string> errors() const {
    std::vector<std::string> errors = errors_;
    for (const Entry* entry : touched_) errors.push_back(entry->waits_for);
    return errors;
  }

 private:
  using Declarations = std::vector<const opwright_declaration*>;

  /// All that was declared under one name.
  struct Entry {
    const opwright_declaration* accepted = nullptr;
    const Op* op = nullptr;
    Declarations definitions;  // Not yet accepted or refused.
    Declarations extras;       // Extensions and implied definitions.
    size_t accepted_extras = 0;
    std::vector<Op*> drafts;  // One per definition, null if it was refused.
    std::string waits_for;    // An error that a later declaration can mend.
    bool touched = false;
  };

  OPWRIGHT_COLD void touch(Entry& entry) {
    if (!std::exchange(entry.touched, true)) touched_.push_back(&entry);
  }

  OPWRIGHT_COLD static std::string located(const opwright_declaration& declaration,
                                           std::string_view message) {
    if (declaration.kind == OPWRIGHT_FAILURE) {
      return concat({declaration.space, " (", place_of(declaration), "): ", message});
    }
    return concat({declared_name(declaration), " (", place_of(declaration), "): ", message});
  }

  OPWRIGHT_COLD void refuse(const opwright_declaration& declaration, std::string_view message) {
    errors_.push_back(located(declaration, message));
    append_item(news_, {errors_.back()}, "\n");
  }

  /// Keeps an entry for the next update, and reports why unless that is known.
  OPWRIGHT_COLD void wait(Entry& entry, const std::string& error) {
    if (entry.waits_for != error) append_item(news_, {error}, "\n");
    entry.waits_for = error;
    touch(entry);
  }

  OPWRIGHT_COLD void read(const opwright_declaration& declaration) {
    if (declaration.kind == OPWRIGHT_FAILURE) return refuse(declaration, view(declaration.name));
    const size_t known = entries_.size();
    Entry& entry = entries_[declared_name(declaration)];
    if (entries_.size() != known) order_.push_back(&entry);
    (declaration.kind == OPWRIGHT_DEFINITION ? entry.definitions : entry.extras)
        .push_back(&declaration);
    touch(entry);
  }

  OPWRIGHT_COLD static Options options_of(const opwright_declaration& definition,
                                          const Declarations& extras) {
    Options options;
    const auto add = [&](const opwright_declaration& from) {
      for (const auto* option = from.options; option != nullptr; option = option->next) {
        options.push_back(option);
      }
    };
    add(definition);
    for (const opwright_declaration* extra : extras) {
      if (extra != &definition) add(*extra);
    }
    return options;
  }

  OPWRIGHT_COLD void describe_definitions(Entry& entry) {
    if (entry.definitions.empty() && entry.accepted != nullptr) {
      entry.definitions.push_back(entry.accepted);
    }
    for (const opwright_declaration* extra : entry.extras) {
      if (entry.definitions.empty() && extra->kind == OPWRIGHT_IMPLIED) {
        entry.definitions.push_back(extra);
      }
    }
    for (const opwright_declaration* definition : entry.definitions) {
      owned_.push_back(new Op);
      entry.drafts.push_back(owned_.back());
      try {
        describe(*owned_.back(), *definition, options_of(*definition, entry.extras));
      } catch (const std::exception& error) {
        refuse(*definition, error.what());
        entry.drafts.back() = nullptr;
      }
    }
  }

  /// The newest description of an op that a rule names.
  OPWRIGHT_COLD const Op* find_rule(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) return nullptr;
    const Op* rule = found->second.op;
    for (const Op* draft : found->second.drafts) {
      if (draft != nullptr && (rule == nullptr || schema_text(*draft) == schema_text(*rule))) {
        rule = draft;
      }
    }
    return rule;
  }

  /// Binds the rules of `op`. Returns the name of one that does not exist, or null.
  OPWRIGHT_COLD const std::string* link(Op& op) const {
    for (const std::string* name : {&op.backward.name, &op.jvp.name, &op.vmap}) {
      if (name->empty()) continue;
      const Op* rule = find_rule(*name);
      if (rule == nullptr) return name;
      if (name == &op.vmap) {
        check_vmap_rule(op, *rule);
      } else {
        const bool is_backward = name == &op.backward.name;
        DerivativeBinder(op, *rule, is_backward).bind(is_backward ? op.backward : op.jvp);
      }
    }
    return nullptr;
  }

  OPWRIGHT_COLD void accept(Entry& entry, const opwright_declaration& definition, const Op& op) {
    const bool replaces_implied =
        entry.accepted != nullptr && entry.accepted->kind == OPWRIGHT_IMPLIED;
    if (entry.op != nullptr && !replaces_implied && schema_text(*entry.op) != schema_text(op)) {
      fail({"it is already defined with another schema, which stays\n  first   ",
            schema_text(*entry.op), " (", entry.op->place, ")\n  second  ", schema_text(op)});
    }
    if (installer_ != nullptr) installer_(op);
    entry.op = &op;
    entry.accepted = &definition;
    entry.accepted_extras = entry.extras.size();
  }

  OPWRIGHT_COLD void finish(Entry& entry) {
    entry.touched = false;
    Declarations definitions;
    definitions.swap(entry.definitions);
    if (definitions.empty()) {
      return wait(entry, located(*entry.extras.front(), "m.impl() names no op of this library"));
    }
    for (size_t i = 0; i < definitions.size(); ++i) {
      if (entry.drafts[i] == nullptr) continue;
      try {
        if (const std::string* missing = link(*entry.drafts[i])) {
          entry.definitions.push_back(definitions[i]);
          wait(entry, located(*definitions[i], concat({*missing, " is not defined"})));
        } else {
          accept(entry, *definitions[i], *entry.drafts[i]);
        }
      } catch (const std::exception& error) {
        refuse(*definitions[i], error.what());
      }
    }
    // An extension that spoiled a working op must not spoil its later updates.
    if (definitions[0] == entry.accepted && !entry.touched) {
      entry.extras.resize(entry.accepted_extras);
    }
    entry.drafts.clear();
  }

  const opwright_registry* registry_;
  const opwright_declaration* last_read_ = nullptr;
  Installer installer_ = nullptr;
  std::map<std::string, Entry> entries_;
  std::vector<Entry*> order_;
  std::vector<Entry*> touched_;  // Between updates: those that wait.
  std::vector<Op*> owned_;
  std::vector<std::string> errors_;
  std::string news_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
