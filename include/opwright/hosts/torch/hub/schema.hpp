// Turns an op's description into what the dispatcher registers.
#pragma once

#include <ATen/core/enum_tag.h>
#include <ATen/core/function_schema.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/wrapper.hpp>
#include <opwright/catalog/schema.hpp>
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

/// PyTorch's parser cannot read every default, so they are set afterwards.
inline c10::FunctionSchema with_defaults(const Op& op, const c10::FunctionSchema& schema) {
  std::vector<c10::Argument> arguments = schema.arguments();
  const size_t first = arguments.size() - op.arguments.size();
  for (const Param& param : op.arguments) {
    if (!param.default_value) continue;
    c10::Argument& parsed = arguments[first + param.index];
    const c10::AliasInfo* alias = parsed.alias_info();
    parsed = {parsed.name(),
              parsed.type(),
              parsed.real_type(),
              parsed.N(),
              default_value(*param.default_value, param.type),
              parsed.kwarg_only(),
              alias != nullptr ? std::optional(*alias) : std::nullopt};
  }
  return schema.cloneWithArguments(std::move(arguments));
}

/// The schema that callers see, or that of the inner op behind it.
inline c10::FunctionSchema schema_of(const Op& op, bool inner) {
  const bool written = !op.written_schema.empty();
  std::string text = concat({inner ? inner_name(op) : op.full_name(), "("});
  if (inner && needs_anchor(op)) append(text, {"Tensor _anchor", op.arguments.empty() ? "" : ", "});
  if (written) {
    append(text, {op.written_schema.substr(1)});
  } else {
    append(text, {arguments_text(op, /*with_defaults=*/false), ") -> ", results_text(op)});
  }
  c10::FunctionSchema schema = parse_schema(text);
  if (!written) schema = with_defaults(op, schema);
  if (!inner) return schema;
  return schema.cloneWithReturns(parse_schema("f() -> " + inner_results_text(op)).returns());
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
