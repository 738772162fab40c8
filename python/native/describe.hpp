// Describes ops to Python. The keys are the fields of the classes in _description.py.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/registry/query.hpp>
#include <opwright/registry/select.hpp>
#include <opwright/registry/sizes.hpp>

#include "arguments.hpp"

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class Items, class Convert>
nb::tuple tuple_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return nb::tuple(list);
}

inline nb::object name_or_none(opwright_dtype dtype) {
  return dtype == OPWRIGHT_NO_DTYPE ? nb::none() : nb::object(nb::str(kDTypes[dtype].name));
}

OPWRIGHT_COLD inline nb::dict describe_param(const Op& op, const Param& param) {
  static constexpr std::array kKinds{"tensor", "integer", "real", "boolean", "string", "other"};
  nb::list wrappers;
  for (TypeCode type = param.type; type.wrappers != 0; type = type.unwrapped()) {
    wrappers.append(type.is_list() ? "list" : "optional");
  }
  const size_t symbol = op.symbols.find(param.name);
  nb::dict fields;
  fields["name"] = param.name;
  fields["kind"] = kKinds[std::min<size_t>(param.type.kind, kKinds.size() - 1)];
  fields["width"] = name_or_none(param.type.width);
  fields["wrappers"] = nb::tuple(wrappers);
  fields["type"] = type_text(param.type);
  fields["batched"] = param.shape.batched;
  fields["dimensions"] = tuple_of(param.shape.dimensions, [&](const Term& term) {
    return term.symbol != kNone ? nb::cast(op.symbols[term.symbol].name) : nb::cast(term.literal);
  });
  fields["sets_size"] = symbol != kNone && param.type.is(OPWRIGHT_KIND_INTEGER);
  fields["has_default"] = param.default_value.has_value();
  fields["default"] = to_python(param.default_value.value_or(Value{}));
  fields["keyword_only"] = param.keyword_only;
  fields["mutated"] = param.mutated;
  fields["differentiable"] = param.differentiable;
  fields["hidden"] = param.hidden;
  fields["cut_to"] = param.cut_to == kNone ? nb::none() : nb::cast(param.cut_to);
  return fields;
}

OPWRIGHT_COLD inline nb::object describe_derivative(const Derivative& derivative) {
  static constexpr std::array kKinds{"argument", "result",        "gradient",
                                     "tangent",  "argument_size", "result_size"};
  if (!derivative.exists()) return nb::none();
  const auto describe_source = [](const Source& source) {
    return nb::make_tuple(kKinds[static_cast<size_t>(source.kind)], source.index, source.from_end);
  };
  return nb::make_tuple(derivative.name, tuple_of(derivative.inputs, describe_source),
                        tuple_of(derivative.outputs, [](size_t index) { return index; }));
}

OPWRIGHT_COLD inline nb::dict describe_op(const Op& op) {
  const auto params = [&](const Param& param) { return describe_param(op, param); };
  nb::list kernels;
  for (const Kernel& kernel : op.kernels) {
    if (kernel.portable() == nullptr) continue;
    const auto dtype = [&](const Param& param) { return name_or_none(kernel.dtype(param)); };
    kernels.append(
        nb::make_tuple(kernel.device, tuple_of(op.arguments, dtype), tuple_of(op.results, dtype)));
  }
  nb::dict fields;
  fields["name"] = op.name;
  fields["overload"] = op.overload;
  fields["schema"] = schema_text(op);
  fields["doc"] = nb::bytes(op.doc.data(), op.doc.size()).attr("decode")("utf-8", "replace");
  fields["portable"] = op.portable();
  fields["side_effects"] = op.side_effects;
  fields["slices_are_independent"] = op.slices_are_independent();
  fields["arguments"] = tuple_of(op.arguments, params);
  fields["results"] = tuple_of(op.results, params);
  fields["kernels"] = nb::tuple(kernels);
  fields["backward"] = describe_derivative(op.backward);
  fields["jvp"] = describe_derivative(op.jvp);
  fields["vmap"] = op.vmap.empty() ? nb::none() : nb::cast(op.vmap);
  return fields;
}

inline GivenDType dtype_named(const char* name) {
  for (size_t i = 1; i < kDTypes.size(); ++i) {
    if (std::string_view(name) == kDTypes[i].name) return {static_cast<opwright_dtype>(i), name};
  }
  return {OPWRIGHT_NO_DTYPE, name};
}

/// The shape and dtype of each result. `values` has (shape, dtype name) for each array.
inline nb::list infer(const Op& op, const nb::handle* values) {
  Operands storage(op);
  const Operand* operands = storage.read(values, [](const Param&, nb::handle pair, Operands& all) {
    Strided array{};
    const nb::object shape = pair[0];
    array.rank = nb::len(shape);
    array.sizes = all.keep_integers(shape);
    return array;
  });
  Buffer<GivenDType> given(op.arguments.size());
  Buffer<Extents> extents(op.arguments.size());
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    given[i] = operands[i].is_array ? dtype_named(nb::cast<const char*>(values[i][1]))
                                    : GivenDType::absent();
    extents[i] = extents_of(op.arguments[i], operands[i]);
  }
  try {
    const Kernel& kernel = select_kernel(op, "", given.data());
    const Sizes sizes(op, extents.data());
    nb::list results;
    for (const Param& result : op.results) {
      Buffer<int64_t> shape(sizes.rank(result));
      sizes.fill(result, shape.data());
      results.append(
          nb::make_tuple(to_tuple(shape.data(), shape.size()), name_or_none(kernel.dtype(result))));
    }
    return results;
  } catch (const Error& error) {
    fail({op.full_name(), ": ", error.what()});
  }
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
