// Turns an op's description into what the dispatcher registers.
#pragma once

#include <ATen/core/enum_tag.h>
#include <ATen/core/function_schema.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/wrapper.hpp>
#include <opwright/catalog/schema.hpp>
#include <opwright/hosts/torch/hub/hub.hpp>
#include <opwright/hosts/torch/run/tensors.hpp>

OPWRIGHT_BEGIN_DETAIL

inline c10::FunctionSchema parse_schema(const std::string& text) {
  try {
    return torch::jit::parseSchema(text, /*allow_typevars=*/false);
  } catch (const std::exception& error) {
    fail({"PyTorch cannot read the schema ", text, ": ", error.what()});
  }
}

inline IValue constant_value(std::string_view name, opwright_kind kind) {
  if (kind == OPWRIGHT_KIND_DEVICE) return at::Device(std::string(name));
  if (kind == OPWRIGHT_KIND_LAYOUT) return at::kStrided;
  if (name == "contiguous_format") return at::MemoryFormat::Contiguous;
  if (name == "preserve_format") return at::MemoryFormat::Preserve;
  if (name == "channels_last") return at::MemoryFormat::ChannelsLast;
  for (int code = 0; code < static_cast<int>(at::ScalarType::NumOptions); ++code) {
    if (name == dtype_name(static_cast<at::ScalarType>(code))) return code;
  }
  fail({"this PyTorch has no dtype ", name});
}

inline IValue default_value(const Value& value, TypeCode type) {
  switch (value.kind) {
    case Value::Kind::none: return {};
    case Value::Kind::boolean: return value.integer != 0;
    case Value::Kind::integer: return value.integer;
    case Value::Kind::real: return value.real;
    case Value::Kind::string:
      if (type.kind == OPWRIGHT_KIND_STRING) return value.text;
      [[fallthrough]];
    case Value::Kind::constant: return constant_value(value.text, type.kind);
    case Value::Kind::list: break;
  }
  Stack items;
  const TypeCode item = type.required().unwrapped();
  for (const Value& each : value.items) items.emplace_back(default_value(each, item));
  return list_of(item_type(item), std::move(items));
}

inline c10::FunctionSchema make_schema(const std::string& full_name,
                                       std::vector<c10::Argument> arguments,
                                       std::vector<c10::Argument> results) {
  c10::OperatorName name = operator_name(full_name);
  return {std::move(name.name), std::move(name.overload_name), std::move(arguments),
          std::move(results)};
}

inline std::optional<c10::AliasInfo> alias_of(const c10::Argument& argument) {
  return argument.alias_info() != nullptr ? std::optional(*argument.alias_info()) : std::nullopt;
}

/// The schema that callers see. PyTorch's parser takes neither every name nor every default, so it
/// is given only the types.
inline c10::FunctionSchema public_schema(const Op& op, const std::string& name) {
  if (!op.written_schema.empty()) {
    const c10::FunctionSchema written = parse_schema(concat({"f", op.written_schema}));
    return make_schema(name, written.arguments(), written.returns());
  }
  const c10::FunctionSchema bare =
      parse_schema(concat({"f(", arguments_text(op, /*bare=*/true), ") -> ", results_text(op)}));
  std::vector<c10::Argument> arguments;
  for (const Param& param : op.arguments) {
    const c10::Argument& parsed = bare.arguments()[param.index];
    std::optional<IValue> value;
    if (param.default_value) value = default_value(*param.default_value, param.type);
    arguments.emplace_back(param.name, parsed.type(), parsed.real_type(), parsed.N(),
                           std::move(value), parsed.kwarg_only(), alias_of(parsed));
  }
  return make_schema(name, std::move(arguments), bare.returns());
}

/// That of the op which has the kernels.
inline c10::FunctionSchema inner_schema(const Op& op, const std::string& name) {
  c10::FunctionSchema outer = public_schema(op, name);
  if (!needs_wrapper(op)) return outer;
  std::vector<c10::Argument> arguments = outer.arguments();
  if (needs_anchor(op)) arguments.emplace(arguments.begin(), "_anchor", c10::TensorType::get());
  return make_schema(name, std::move(arguments),
                     parse_schema("f() -> " + inner_results_text(op)).returns());
}

/// A tag by its number, or by its name if a portable library can have use for it.
inline at::Tag tag_called(std::string_view name) {
  if (const int64_t code = size_literal(name); code >= 0) return static_cast<at::Tag>(code);
#define OPWRIGHT_DETAIL_TAG(tag) std::pair<std::string_view, at::Tag>(#tag, at::Tag::tag)
  static constexpr std::array kTags{
      OPWRIGHT_DETAIL_TAG(cudagraph_unsafe),         OPWRIGHT_DETAIL_TAG(flexible_layout),
      OPWRIGHT_DETAIL_TAG(needs_contiguous_strides), OPWRIGHT_DETAIL_TAG(needs_exact_strides),
      OPWRIGHT_DETAIL_TAG(needs_fixed_stride_order), OPWRIGHT_DETAIL_TAG(nondeterministic_bitwise),
      OPWRIGHT_DETAIL_TAG(nondeterministic_seeded),  OPWRIGHT_DETAIL_TAG(pointwise),
      OPWRIGHT_DETAIL_TAG(pt2_compliant_tag)};
#undef OPWRIGHT_DETAIL_TAG
  std::string names;
  for (const auto& [known, tag] : kTags) {
    if (known == name) return tag;
    append_item(names, {known});
  }
  fail({"the tag ", name, " is none of ", names, ". Pass any other as an at::Tag"});
}

inline bool has_tag(const Op& op, at::Tag tag) {
  return std::ranges::any_of(op.tags,
                             [&](std::string_view name) { return tag_called(name) == tag; });
}

inline bool is_random(const Op& op) {
  const auto is_generator = [](const Param& param) {
    return param.type.kind == OPWRIGHT_KIND_GENERATOR;
  };
  return std::ranges::any_of(op.arguments, is_generator) ||
         has_tag(op, at::Tag::nondeterministic_seeded);
}

inline c10::DispatchKey key_called(std::string_view name) {
  for (int code = 1; code <= static_cast<int>(c10::DispatchKey::EndOfAliasKeys); ++code) {
    const auto key = static_cast<c10::DispatchKey>(code);
    if (name != c10::toString(key)) continue;
    if (name.starts_with("Composite")) {
      fail({"instead of a kernel for ", name, ", say .any_device() or .composite()"});
    }
    return key;
  }
  fail({name, " is not the name of a dispatch key, as \"CPU\" and \"XPU\" are"});
}

OPWRIGHT_END_DETAIL
