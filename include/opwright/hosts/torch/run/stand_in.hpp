// Calls to and from the stand-ins of call/stand_in.hpp.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <opwright/hosts/torch/compat/transforms.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

inline int64_t empty_lists(const TorchOp& self, const IValue* arguments) {
  std::bitset<64> bits;
  for (const Param& param : self.op.arguments) {
    const IValue& value = arguments[param.index];
    if (is_optional_list(param) && value.isList() && value.toListRef().empty()) {
      bits.set(param.index);
    }
  }
  return static_cast<int64_t>(bits.to_ullong());
}

/// The stand-in that a call needs, or null.
inline const Callee* stand_in_for(const TorchOp& self, const IValue* arguments) {
  if (!self.traced_stand_in.exists() && !self.pure_stand_in.exists()) return nullptr;
  if (!is_functionalizing()) return nullptr;
  const auto is_mutated = [](const ParamTensor& given) { return given.param.mutated; };
  const StandIn chosen = choose_stand_in(
      self.op, {.is_random = self.random,
                .has_empty_list = empty_lists(self, arguments) != 0,
                .mutates = std::ranges::any_of(GivenTensors(self, arguments), is_mutated)});
  if (chosen == StandIn::none) return nullptr;
  return chosen == StandIn::pure ? &self.pure_stand_in : &self.traced_stand_in;
}

inline void call_stand_in(const TorchOp& self, const Callee& stand_in, Stack& stack) {
  const IValue* arguments = self.arguments(stack);
  IValue fresh;
  if (self.random)
    fresh = empty_tensor({c10::SymInt(0)}, at::kFloat, common_device(self, arguments));
  const auto first = stack.end() - std::ssize(self.op.arguments) - (self.anchored ? 1 : 0);
  stack.insert(first, {std::move(fresh), empty_lists(self, arguments)});
  stand_in.call(stack);
}

/// The stand-in's kernel.
inline void run_stand_in(const TorchOp& self, Stack& stack) {
  IValue* arguments = self.arguments(stack);
  const auto first = stack.end() - std::ssize(self.op.arguments) - (self.anchored ? 1 : 0);
  const std::bitset<64> bits(static_cast<uint64_t>(first[-1].toInt()));
  for (const Param& param : self.op.arguments) {
    if (!bits[param.index]) continue;
    arguments[param.index] = list_of(item_type(param.type.required().unwrapped()), {});
  }
  stack.erase(first - kStandInArguments, first);
  self.inner.call(stack);
}

OPWRIGHT_END_DETAIL
