// PyTorch's compilers mishandle a few kinds of call. In their graphs, such a call goes to a
// stand-in, which has two more arguments and then calls the op:
// - They merge equal calls of a random op. `_fresh` is a new tensor each time.
// - AOTInductor passes an empty optional list as None. `_empty_lists` has a bit for each.
// - They write names into Python source. The stand-in's arguments have numbers for names.
// - Inductor fails on a call that leaves out all that the op can mutate. The pure stand-in
//   has no writes.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/compat/transforms.hpp>
#include <opwright/hosts/torch/run/factories.hpp>
#include <opwright/hosts/torch/run/operands.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr size_t kStandInArguments = 2;

inline c10::FunctionSchema stand_in_schema(const Op& op, const std::string& name, bool is_pure) {
  const c10::FunctionSchema inner = inner_schema(op, name);
  std::vector<c10::Argument> arguments =
      parse_schema("f(Tensor? _fresh, int _empty_lists) -> ()").arguments();
  for (const c10::Argument& argument : inner.arguments()) {
    arguments.emplace_back(concat({"_", arguments.size()}), argument.type(), argument.real_type(),
                           argument.N(), std::nullopt, /*kwarg_only=*/false,
                           is_pure ? std::nullopt : alias_of(argument));
  }
  return inner.cloneWithArguments(std::move(arguments));
}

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
  if (self.pure_stand_in.exists() &&
      std::ranges::none_of(GivenTensors(self, arguments), is_mutated)) {
    return &self.pure_stand_in;
  }
  const bool is_needed = self.random || has_keyword(self.op) || empty_lists(self, arguments) != 0;
  return is_needed ? &self.traced_stand_in : nullptr;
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
