// The names that one op takes in the dispatcher.
#pragma once

#include <algorithm>
#include <cstddef>
#include <forward_list>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/routing/router.hpp>

OPWRIGHT_BEGIN_DETAIL

/// It owns what the hub points to.
class RegisteredOp {
 public:
  /// Throws if PyTorch cannot have the op.
  RegisteredOp(const Op& op, Hub& hub, Names names, KeepBuild keep) : self_(op, hub, names, keep) {
    for (const Param& result : op.results) {
      if (result.hidden && !op.written_schema.empty()) fail({".schema() cannot hide a result"});
    }
    const size_t most = self_.anchored ? kMostArguments - 1 : kMostArguments;
    if (op.arguments.size() > most) {
      fail({"it has ", op.arguments.size(), " arguments, but PyTorch takes at most ", most});
    }
    if (op.mode != Op::Mode::composite && !op.as_is &&
        op.arguments.size() + kStandInArguments <= most) {
      self_.traced_stand_in = add_stand_in(hub, /*is_pure=*/false);
      self_.pure_stand_in = add_stand_in(hub, /*is_pure=*/true);
    }
    add(Role::kernels, inner_schema(op, self_.registered(inner_name(op))), inner_schema_text(op),
        !self_.wrapped);
    if (self_.wrapped && !has_python_name(op)) {
      add_outer(Role::unlisted_wrapper, self_.name);
      add_outer(Role::wrapper, python_name(self_.name));
    } else if (self_.wrapped) {
      const bool only_hides = only_hides_results(op) && shows_modes_its_wrapper(op);
      add_outer(only_hides ? Role::hiding_wrapper : Role::wrapper, self_.name);
    }
  }

  const TorchOp& self() const { return self_; }

  /// It can be taken once.
  std::vector<Registration> take_registrations() { return std::move(registrations_); }

 private:
  static constexpr size_t kMostArguments = 64;  // The dispatcher keeps one bit for each.

  void add_outer(Role role, const std::string& name) {
    add(role, public_schema(self_.op, self_.registered(name)), schema_text(self_.op),
        name == self_.name);
  }

  Callee add_stand_in(Hub& hub, bool is_pure) {
    if (!can_need_stand_in(self_.op, self_.random, is_pure)) return {};
    const std::string name = self_.registered(stand_in_name(self_.name, is_pure));
    const std::string text = inner_schema_text(self_.op);
    add(Role::stand_in, stand_in_schema(self_.op, name, is_pure), text, /*is_public=*/false);
    return {hub, name, text};
  }

  void add(Role role, c10::FunctionSchema schema, std::string text, bool is_public) {
    const Op& op = self_.op;
    std::vector<at::Tag> tags;
    std::ranges::transform(op.tags, std::back_inserter(tags), &tag_called);
    if (op.has_fake() && !op.as_is) tags.push_back(at::Tag::pt2_compliant_tag);
    const bool draws = op.draws() && role != Role::kernels && role != Role::stand_in;
    if ((self_.random || draws) && !has_tag(op, at::Tag::nondeterministic_seeded))
      tags.push_back(at::Tag::nondeterministic_seeded);
    // TorchScript must be told to trust the schema. It then drops calls that seem to do nothing,
    // and takes those on constants for constants. A schema with alias marks must be trusted.
    const bool is_pure = !op.side_effects && !self_.random && !draws;
    if (is_pure || self_.mutates || op.any_argument(&Param::has_alias_mark))
      schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
    const OpRouter& router = routers_.emplace_front(self_, role);
    std::string name = c10::toString(schema.operator_name());
    registrations_.push_back({std::move(name), std::move(schema), std::move(text), op.place,
                              std::move(tags), router.keys(), &router,
                              !is_public || self_.names == Names::own});
  }

  TorchOp self_;
  std::forward_list<OpRouter> routers_;
  std::vector<Registration> registrations_;
};

OPWRIGHT_END_DETAIL
