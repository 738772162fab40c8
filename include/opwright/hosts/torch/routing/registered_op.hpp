// The names that one op takes in the dispatcher.
#pragma once

#include <algorithm>
#include <forward_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/routing/router.hpp>

OPWRIGHT_BEGIN_DETAIL

/// It owns what the hub points to.
class RegisteredOp {
 public:
  /// Throws if PyTorch cannot have the op.
  RegisteredOp(const Op& op, Hub& hub, Names names, KeepBuild keep) : self_(op, hub, names, keep) {
    for (const Registration& registration : plan_registration(op, facts_of(op))) {
      add(registration, hub);
    }
  }

  const TorchOp& self() const { return self_; }

  /// They can be taken once.
  std::vector<NameDefinition> take_definitions() { return std::move(definitions_); }

 private:
  void add(const Registration& registration, Hub& hub) {
    const Op& op = self_.op;
    const std::string name = self_.registered(registration.name);
    const std::string text = registration.has_all_results ? inner_schema_text(op) : schema_text(op);
    if (registration.role == Role::traced_stand_in) self_.traced_stand_in = {hub, name, text};
    if (registration.role == Role::pure_stand_in) self_.pure_stand_in = {hub, name, text};
    std::vector<at::Tag> tags;
    for (const std::string_view tag : registration.tags) {
      if (std::ranges::count(tags, tag_called(tag)) == 0) tags.push_back(tag_called(tag));
    }
    const OpRouter& router = routers_.emplace_front(self_, registration);
    definitions_.push_back({name, schema_of(op, registration, name), text, op.place,
                            std::move(tags), router.keys(), &router,
                            !registration.is_public || self_.names == Names::own});
  }

  TorchOp self_;
  std::forward_list<OpRouter> routers_;
  std::vector<NameDefinition> definitions_;
};

OPWRIGHT_END_DETAIL
