// What a registry has declared, by name, and which names must be read again.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/catalog/installer.hpp>
#include <opwright/catalog/schema.hpp>

OPWRIGHT_BEGIN_DETAIL

/// All that was declared under one name.
struct Entry {
  /// Lists the definitions to try, in order. One that was accepted is tried again, with what has
  /// been added to it, unless a new one is about to replace it.
  void choose_definitions() {
    if (definitions.empty()) {
      if (accepted != nullptr) {
        definitions.push_back(accepted);
      } else if (!implied.empty()) {
        definitions.push_back(implied[0]);
      }
    } else if (accepted != nullptr && accepted != definitions[0] &&
               (op == nullptr || !waits_for.empty())) {
      definitions.insert(definitions.begin(), accepted);
    }
  }

  /// Why `second` cannot take the place of `first`, which may be null, or nothing if it can.
  std::string conflict(const Op* first, const Op& second) const {
    if (first == nullptr || (first == op && accepted->kind == OPWRIGHT_IMPLIED)) return {};
    return schema_conflict(schema_text(*first), first->place, schema_text(second));
  }

  /// Its newest description.
  const Op* newest() const {
    const Op* found = op;
    for (const Op* draft : drafts) {
      if (draft != nullptr && conflict(found, *draft).empty()) found = draft;
    }
    return found;
  }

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

/// In the order of declaration.
class Entries {
 public:
  auto begin() { return all_.begin(); }
  auto end() { return all_.end(); }
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }

  /// Null if there is none.
  Entry* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }

  /// Creates the entry if there is none.
  Entry& called(const std::string& name) {
    if (Entry* known = find(name)) return *known;
    Entry& entry = all_.emplace_back();
    entry.name = name;
    by_name_.emplace(entry.name, &entry);
    return entry;
  }

  /// Has it read again in the next update.
  void touch(Entry& entry) {
    if (!std::exchange(entry.touched, true)) touched_.push_back(&entry);
  }

  /// Between updates, these are the ones that wait for a later declaration.
  const std::vector<Entry*>& touched() const { return touched_; }

  /// A rule is bound by position, so they include each op whose rule has changed.
  std::vector<Entry*> take_touched() {
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows, so this reaches a rule's rule too.
    for (size_t i = 0; i < touched_.size(); ++i) {
      if (touched_[i]->op == nullptr) continue;
      const std::string& rule = touched_[i]->name;
      for (Entry& entry : all_) {
        const Op* op = entry.op;
        if (op == nullptr) continue;
        if (op->backward.name == rule || op->jvp.name == rule || op->vmap == rule) touch(entry);
      }
    }
    return std::exchange(touched_, {});
  }

 private:
  std::list<Entry> all_;
  std::map<std::string_view, Entry*> by_name_;
  std::vector<Entry*> touched_;
};

OPWRIGHT_END_DETAIL
