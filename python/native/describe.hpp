// Describes ops to Python. The keys are the fields of the classes in _description.py.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <string>

#include <opwright/call/batching.hpp>
#include <opwright/call/derivative.hpp>
#include <opwright/call/onnx_node.hpp>
#include <opwright/call/wrapper.hpp>
#include <opwright/catalog/query.hpp>

#include "arguments.hpp"

OPWRIGHT_BEGIN_DETAIL

template <class Items, class Convert>
nb::tuple tuple_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return nb::tuple(list);
}

inline nb::dict describe_param(const Op& op, const Param& param) {
  static constexpr std::array kKinds{"tensor", "integer", "real", "boolean", "string", "other"};
  nb::list wrappers;
  for (TypeCode type = param.type; type.wrappers != 0; type = type.unwrapped()) {
    wrappers.append(type.is_list() ? "list" : "optional");
  }
  const bool is_argument =
      param.index < op.arguments.size() && &op.arguments[param.index] == &param;
  bool sets_size =
      is_argument && std::ranges::count(op.results, param.index, &Param::needed_by) > 0;
  for (size_t i = 0; is_argument && i < op.symbols.size(); ++i) {
    sets_size = sets_size || op.symbols[i].argument == param.index;
  }
  nb::dict fields;
  fields["name"] = param.name;
  fields["index"] = param.index;
  fields["kind"] = kKinds[std::min<size_t>(param.type.kind, kKinds.size() - 1)];
  fields["wrappers"] = nb::tuple(wrappers);
  fields["type"] = type_text(param.type);
  fields["batched"] = param.shape.has_ellipsis;
  fields["dimensions"] = tuple_of(param.shape.dimensions, [&](const Term& term) {
    return term.symbol != kNone ? nb::cast(op.symbols[term.symbol].name) : nb::cast(term.literal);
  });
  fields["sets_size"] = sets_size;
  fields["numeric"] = is_numeric(param.type);
  fields["saved"] =
      kept_for(op, op.backward, param) == Kept::whole || kept_for(op, op.jvp, param) == Kept::whole;
  fields["has_default"] = param.default_value.has_value();
  fields["default"] = to_python(param.default_value.value_or(Value{}));
  fields["keyword_only"] = param.keyword_only;
  fields["mutated"] = param.mutated;
  fields["differentiable"] = param.differentiable;
  fields["hidden"] = param.hidden;
  fields["is_seed"] = param.is_seed;
  fields["needed_by"] = param.needed_by == kNone ? nb::none() : nb::cast(param.needed_by);
  fields["like"] = param.sizes_like == kNone ? nb::none() : nb::cast(param.sizes_like);
  fields["cut_to"] = param.cut_to == kNone ? nb::none() : nb::cast(param.cut_to);
  return fields;
}

inline nb::object describe_derivative(const Op& op, const Derivative& derivative) {
  if (!derivative.exists()) return nb::none();
  // Python numbers the arguments and then the results.
  const auto number = [&](bool is_result, size_t index) {
    return index == kNone ? nb::none() : nb::cast(index + (is_result ? op.arguments.size() : 0));
  };
  const auto describe = [&](const Source& source) {
    static constexpr std::array kKinds{"value", "flow", "size", "shape", "dtype", "need", "none"};
    return nb::make_tuple(kKinds[static_cast<size_t>(source.kind)],
                          number(source.is_of_result, source.index), number(true, source.cut_to),
                          source.dimension, source.is_optional);
  };
  const auto kept = [&](const Param& param) {
    static constexpr std::array kNames{"nothing", "outline", "whole"};
    return kNames[static_cast<size_t>(kept_for(op, derivative, param))];
  };
  const auto target = [&](size_t index) { return number(&derivative == &op.jvp, index); };
  return nb::make_tuple(derivative.name, tuple_of(derivative.inputs, describe),
                        tuple_of(derivative.outputs, target),
                        tuple_of(op.arguments, kept) + tuple_of(op.results, kept));
}

inline nb::tuple describe_node(const Op& op) {
  const NodeLayout layout(op);
  const auto describe = [](const Param* output) {
    return nb::make_tuple(output->mutated, output->index);
  };
  nb::dict marks;
  if (op.first_list != kNone) marks[kSinglesAttribute] = layout.single_inputs;
  return nb::make_tuple(namespace_of(op), op_type_of(op), kOpsetVersion,
                        tuple_of(layout.inputs, std::identity()),
                        tuple_of(layout.outputs, describe), marks);
}

inline bool has_complex(const Op& op) {
  return std::ranges::any_of(op.kernels, [&](const Kernel& kernel) {
    const auto holds_complex = [&](const Param& param) {
      return param.type.holds_tensors() && is_complex(kernel.dtype(param));
    };
    return kernel.portable() != nullptr && (std::ranges::any_of(op.arguments, holds_complex) ||
                                            std::ranges::any_of(op.results, holds_complex));
  });
}

inline nb::dict describe_op(const Op& op) {
  const auto params = [&](const Param& param) { return describe_param(op, param); };
  nb::dict fields;
  fields["name"] = op.name;
  fields["overload"] = op.overload;
  fields["inner_name"] = inner_name(op);
  fields["schema"] = lenient_text(schema_text(op));
  fields["doc"] = lenient_text(op.doc);
  const OpInfo info = info_of(op);
  fields["place"] = lenient_text(op.place);
  fields["devices"] = tuple_of(info.devices, std::identity());
  fields["dtypes"] = tuple_of(info.dtypes, std::identity());
  fields["portable"] = op.portable();
  fields["has_fake"] = op.has_fake();
  fields["side_effects"] = op.side_effects;
  fields["runs_on_shards"] = runs_on_shards(op);
  fields["has_complex"] = has_complex(op);
  fields["backward_runs_on_shards"] = backward_runs_on_shards(op);
  fields["arguments"] = tuple_of(op.arguments, params);
  fields["results"] = tuple_of(op.results, params);
  fields["backward"] = describe_derivative(op, op.backward);
  fields["jvp"] = describe_derivative(op, op.jvp);
  fields["vmap"] = op.vmap.empty() ? nb::none() : nb::cast(op.vmap);
  fields["node"] = describe_node(op);
  return fields;
}

OPWRIGHT_END_DETAIL
