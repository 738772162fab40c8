// Finds the ops that an op names as its backward, jvp and vmap rule.
#pragma once

#include <string>

#include <opwright/catalog/bind_rules.hpp>
#include <opwright/catalog/entries.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool is_rule(const opwright_option& option) {
  return option.kind == OPWRIGHT_OPTION_BACKWARD || option.kind == OPWRIGHT_OPTION_JVP ||
         option.kind == OPWRIGHT_OPTION_VMAP || option.kind == OPWRIGHT_OPTION_DERIVED_BACKWARD ||
         option.kind == OPWRIGHT_OPTION_DERIVED_JVP;
}

/// Two files may each have a kernel of one name, and an op must not get the other's.
inline void check_rule_places(const Entries& entries, opwright_text space, const Options& options) {
  for (const opwright_option* option : options) {
    if (!is_rule(*option) || option->value.size == 0) continue;
    const Entry* rule = entries.find(concat({space, "::", option->key}));
    if (rule == nullptr || rule->implied.empty()) continue;
    const std::string first = place_of(*rule->implied[0]);
    if (first == view(option->value)) continue;
    fail({"its rule ", option->key, " (", option->value, ") is named like another (", first,
          "). Rename one"});
  }
}

/// Binds the rules of `op`. Returns the name of one that does not exist, or null.
inline const std::string* link_rules(const Entries& entries, Op& op) {
  for (std::string* name : {&op.backward.name, &op.jvp.name, &op.vmap}) {
    if (name->empty()) continue;
    const Entry* entry = entries.find(*name);
    const Op* rule = entry != nullptr ? entry->newest() : nullptr;
    if (rule == nullptr) {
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

OPWRIGHT_END_DETAIL
