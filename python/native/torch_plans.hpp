// What the Python half of the stable adapter asks the engine. _native.pyi describes each answer.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/autocast.hpp>
#include <opwright/call/refusals.hpp>
#include <opwright/call/registration.hpp>
#include <opwright/call/writes.hpp>
#include <opwright/shape/traced.hpp>

#include "plans.hpp"

OPWRIGHT_BEGIN_DETAIL

/// Sizes are Python's integers or torch.SymInt, and a module has the functions on them.
struct PythonTracer {
  struct Size {
    explicit Size(int64_t number) : object(nb::int_(number)) {}
    explicit Size(nb::handle given) : object(nb::borrow(given)) {}
    nb::object object;
  };

  static std::optional<int64_t> number(const Size& size) {
    if (!PyLong_Check(size.object.ptr())) return std::nullopt;
    return nb::cast<int64_t>(size.object);
  }

  Size apply(char operation, const Size& a, const Size& b) const {
    return Size(module.attr("apply")(std::string(1, operation), a.object, b.object));
  }

  bool assume(Relation relation, const Size& a, const Size& b) const {
    return ask("assume", relation, a, b);
  }
  bool is_known(Relation relation, const Size& a, const Size& b) const {
    return ask("is_known", relation, a, b);
  }
  static std::string text(const Size& size) { return nb::str(size.object).c_str(); }

  bool ask(const char* question, Relation relation, const Size& a, const Size& b) const {
    const char* name = relation == Relation::equal ? "==" : relation == Relation::less ? "<" : ">=";
    return nb::cast<bool>(module.attr(question)(name, a.object, b.object));
  }

  nb::handle module;
};

class PythonSizes final : public TracedSizesOf<PythonTracer> {
 public:
  explicit PythonSizes(nb::handle module) : TracedSizesOf({module}) {}

  /// The codes live as long as this object.
  Extents encode_all(nb::handle sizes) {
    std::vector<int64_t>& codes = shapes_.emplace_front();
    for (const nb::handle size : sizes) codes.push_back(encode(Size(size)));
    return codes;
  }

  nb::tuple decode_all(Extents codes) const {
    return tuple_of(codes, [&](int64_t code) { return decode(code).object; });
  }

 private:
  std::forward_list<std::vector<int64_t>> shapes_;
};

inline nb::tuple ask_traced_results(const Op& op, const nb::tuple& values, nb::handle tracer) {
  PythonSizes traced(tracer);
  OperandReader reader(op);
  TensorLists lists;
  const auto describe = [&](nb::handle tensor) {
    const std::string_view name = text_of(tensor[1]);
    return TensorRef{.dtype = dtype_called(name),
                     .other_dtype = name,
                     .sizes = traced.encode_all(tensor[0]),
                     .strides = traced.encode_all(tensor[2]).data()};
  };
  const Buffer<Operand> operands(op.arguments.size(), [&](size_t i) -> Operand {
    const Param& param = op.arguments[i];
    const nb::handle value = values[i];
    if (param.is_tensor_list()) {
      return lists.add(param, nb::len(value), [&](size_t k) { return describe(value[k]); });
    }
    if (param.type.holds_tensors() && !value.is_none()) return {param, describe(value)};
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) {
      return {param, integer_value(traced.encode(PythonSizes::Size(value)))};
    }
    const bool is_planned = i == op.out_dtype || param.type.is(OPWRIGHT_KIND_BOOLEAN);
    return {param, is_planned ? reader.convert(param, param.type, value) : opwright_value{}};
  });
  const Plan plan(op, operands, kAnyDevice, &traced);
  return tuple_of(op.results, [&](const Param& result) {
    return result_object(plan, result, [&](Slot slot) {
      const auto sizes = plan.sizes_of(slot);
      nb::object strides = nb::none();
      if (op.follows_layout(result))
        strides = traced.decode_all(plan.layout_of(result).strides_of(sizes));
      return nb::make_tuple(traced.decode_all(sizes), dtype_info(plan.dtype_of(result)).name,
                            strides);
    });
  });
}

inline nb::object ask_traced_rows(const Op& op, size_t result, nb::handle count,
                                  nb::handle allocated, nb::handle tracer) {
  PythonSizes traced(tracer);
  const int64_t rows = kept_rows(op, op.results.at(result), traced.encode(PythonSizes::Size(count)),
                                 traced.encode(PythonSizes::Size(allocated)), Arithmetic(&traced));
  return traced.decode(rows).object;
}

inline nb::tuple ask_casts(const Op& op, const nb::list& given, std::string_view lower,
                           std::string_view out_dtype) {
  std::vector<CastOperand> operands;
  for (const nb::handle item : given) {
    operands.push_back(
        {&op.arguments.at(nb::cast<size_t>(item[0])), dtype_called(text_of(item[1]))});
  }
  const CastPlan plan(op, operands, dtype_called(lower), out_dtype);
  const auto change = [](opwright_dtype from, opwright_dtype to) {
    return from != to ? nb::cast(dtype_info(to).name) : nb::none();
  };
  const auto of_argument = [&](const CastOperand& each) {
    return change(each.dtype, plan.of_argument(each));
  };
  const auto of_result = [&](const Param& result) {
    return change(plan.common(), plan.of_result(result, plan.common()));
  };
  return nb::make_tuple(tuple_of(operands, of_argument), dtype_info(plan.common()).name,
                        tuple_of(op.results, of_result));
}

inline nb::tuple ask_overwritten(const Op& op, const nb::list& given) {
  OperandReader reader(op);
  std::vector<Operand> operands;
  for (const nb::handle item : given) {
    operands.emplace_back(
        op.arguments.at(nb::cast<size_t>(item[0])),
        TensorRef{.sizes = reader.keep_integers(item[3]),
                  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers.
                  .data = reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(item[1])),
                  .item_bytes = nb::cast<int64_t>(item[2]),
                  .strides = reader.keep_integers(item[4]).data()});
  }
  const Writes writes(operands);
  return tuple_of(operands, [&](const Operand& each) {
    return !each.param->mutated && writes.overwrite(*each.tensor);
  });
}

inline std::string ask_device(const Op& op, const nb::list& given) {
  struct Device {
    std::string name;

    bool operator==(const Device&) const = default;
    const std::string& str() const { return name; }
  };
  CommonDevice<Device> common;
  for (const nb::handle item : given) {
    common.add(op.arguments.at(nb::cast<size_t>(item[0])), {std::string(text_of(item[1]))});
  }
  return common.value_or({"cpu"}).name;
}

inline void ask_mutation(const Op& op, const nb::list& given) {
  std::vector<TrackedOperand> operands;
  for (const nb::handle item : given) {
    operands.push_back({&op.arguments.at(nb::cast<size_t>(item[0])), nb::cast<bool>(item[1]),
                        nb::cast<bool>(item[2]), nb::cast<bool>(item[3])});
  }
  check_mutation(op, operands);
}

inline std::string ask_other_device(const Op& op, std::string_view key, bool is_dense,
                                    bool is_capturing) {
  if (!op.cpu_fallback || !is_dense || key == kCpu.name) no_kernel_for_device(op, key);
  if (is_capturing) refuse_fallback_in_graph();
  return fallback_warning(op, key);
}

inline std::string ask_stand_in(const Op& op, bool has_empty_list, bool mutates) {
  const StandIn chosen = choose_stand_in(op, {is_random(op), has_empty_list, mutates});
  return chosen != StandIn::none ? stand_in_name(op.full_name(), chosen) : "";
}

/// The fields of each `Registration` of hosts/torch/stable/op.py.
inline nb::tuple ask_registration(const Op& op) {
  return tuple_of(plan_registration(op, {is_random(op)}), [](const Registration& each) {
    const auto argument = [&](const SchemaArgument& own) {
      const Param* param = each.is_stand_in() ? nullptr : own.param;
      const bool has_default = param != nullptr && param->default_value;
      return nb::make_tuple(
          own.name, own.type, param != nullptr ? nb::cast(param->index) : nb::none(),
          lenient_text(has_default ? value_text(*param->default_value, param->type) : ""));
    };
    const auto route = [](const KeyAction& own) {
      return nb::make_tuple(own.key, kActionNames[static_cast<size_t>(own.action)]);
    };
    return nb::make_tuple(each.name, kRoleNames[static_cast<size_t>(each.role)],
                          tuple_of(each.arguments, argument), each.results,
                          tuple_of(each.tags, std::identity()), each.trusts_schema,
                          tuple_of(each.routes, route));
  });
}

OPWRIGHT_END_DETAIL
