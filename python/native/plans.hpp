// What hosts that are written in Python ask the engine. _native.pyi describes each answer.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include <opwright/call/attribute.hpp>
#include <opwright/call/batching.hpp>
#include <opwright/call/derivative.hpp>
#include <opwright/call/plan.hpp>

#include "describe.hpp"

OPWRIGHT_BEGIN_DETAIL

inline nb::tuple ask_results(const Op& op, const nb::tuple& values) {
  OperandReader reader(op);
  const auto operands = reader.read(Objects(op, values), [&](Slot, nb::handle pair) {
    const std::string_view name = text_of(pair[1]);
    return TensorRef{
        .dtype = dtype_called(name), .other_dtype = name, .sizes = reader.keep_integers(pair[0])};
  });
  const Plan plan(op, operands, kAnyDevice);
  return tuple_of(op.results, [&](const Param& result) {
    return result_object(plan, result, [&](Slot slot) {
      return nb::make_tuple(to_tuple(plan.sizes_of(slot)), dtype_info(plan.dtype_of(result)).name);
    });
  });
}

inline nb::tuple ask_batch(const Op& op, const nb::list& given) {
  static constexpr std::array kNames{"rule", "one_call", "loop"};
  std::vector<BatchOperand> operands;
  for (const nb::handle item : given) {
    operands.push_back({&op.arguments.at(nb::cast<size_t>(item[0])), nb::cast<size_t>(item[1]),
                        nb::cast<bool>(item[2])});
  }
  const Batching batching = plan_batch(op, operands);
  const auto padding = [&](size_t argument) { return batch_padding(operands, argument); };
  const auto of_operand = [&](const BatchOperand& each) {
    return takes_batch(op, batching, each) ? nb::cast(padding(each.param->index)) : nb::none();
  };
  const auto of_result = [&](const Param& result) { return padding(result.sizes_like); };
  return nb::make_tuple(kNames[static_cast<size_t>(batching)], tuple_of(operands, of_operand),
                        tuple_of(op.results, of_result));
}

inline nb::tuple ask_batch_axes(const Op& op, const nb::list& given) {
  const auto param_of = [&](nb::handle item) -> const Param& {
    return op.arguments.at(nb::cast<size_t>(item[0]));
  };
  size_t rank = 0;
  for (const nb::handle item : given) {
    rank = std::max(rank, leading_rank(param_of(item), nb::len(nb::object(item[1]))));
  }
  OperandReader reader(op);
  return tuple_of(given, [&](nb::handle item) {
    return tuple_of(batch_axes(param_of(item), reader.keep_integers(item[1]), rank),
                    [](size_t axis) { return axis != kNone ? nb::cast(axis) : nb::none(); });
  });
}

/// Whether each of `params` is among those that `indices` names.
inline Buffer<bool> flags_of(const std::vector<Param>& params, const nb::set& indices) {
  return {params.size(), [&](size_t i) { return indices.contains(i); }};
}

inline nb::tuple ask_obstacles(const Op& op, const nb::set& flowing) {
  const Buffer<bool> flags = flags_of(op.results, flowing);
  return tuple_of(op.arguments, [&](const Param& argument) {
    const std::string text = backward_obstacle(op, argument, flags);
    return text.empty() ? text : named_error(op, text);
  });
}

inline void ask_tangents(const Op& op, const nb::set& flowing) {
  check_tangents(op, flags_of(op.arguments, flowing));
}

inline void ask_rank(const Op& op, bool is_backward, size_t argument, int64_t rank) {
  const Derivative& derivative = is_backward ? op.backward : op.jvp;
  check_rank(op, derivative, derivative.inputs.at(argument), rank);
}

inline const char* ask_tangent(const Op& op, size_t result) {
  static constexpr std::array kNames{"computed", "repeated", "none", "poisoned"};
  return kNames[static_cast<size_t>(plan_tangent(op, op.results.at(result)))];
}

inline nb::object ask_attribute(const Op& op, size_t argument, nb::handle object) {
  const Param& param = op.arguments.at(argument);
  OperandReader reader(op);
  const auto found =
      attribute_for(param, owned(reader.convert(param, param.type, object), param.type));
  return found ? nb::object(nb::make_tuple(found->name, to_python(found->value))) : nb::none();
}

OPWRIGHT_END_DETAIL
