// Puts the engine's registration of an op into PyTorch's types.
#pragma once

#include <ATen/core/enum_tag.h>
#include <ATen/core/function_schema.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/registration.hpp>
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

inline std::optional<c10::AliasInfo> alias_of(const c10::Argument& argument) {
  return argument.alias_info() != nullptr ? std::optional(*argument.alias_info()) : std::nullopt;
}

/// The op's own schema. PyTorch's parser takes neither every name nor every default, so unless the
/// schema was written, it is given only the types.
inline c10::FunctionSchema parsed_schema(const Op& op) {
  if (!op.written_schema.empty()) return parse_schema(concat({"f", op.written_schema}));
  return parse_schema(concat({"f(", arguments_text(op, /*bare=*/true), ") -> ", results_text(op)}));
}

inline c10::Argument schema_argument(const Op& op, const Registration& registration,
                                     const SchemaArgument& argument,
                                     const c10::FunctionSchema& parsed) {
  const Param* param = argument.param;
  if (param == nullptr) {
    return parse_schema(concat({"f(", argument.type, " ", argument.name, ") -> ()"}))
        .arguments()[0];
  }
  const c10::Argument& own = parsed.arguments()[param->index];
  const bool is_plain = registration.is_stand_in();
  std::optional<IValue> value;
  if (!is_plain && !op.written_schema.empty()) return own;
  if (!is_plain && param->default_value) value = default_value(*param->default_value, param->type);
  return {argument.name,
          own.type(),
          own.real_type(),
          own.N(),
          std::move(value),
          own.kwarg_only() && !is_plain,
          registration.role == Role::pure_stand_in ? std::nullopt : alias_of(own)};
}

/// `name` is how the registration is spelt in the dispatcher.
inline c10::FunctionSchema schema_of(const Op& op, const Registration& registration,
                                     const std::string& name) {
  const c10::FunctionSchema parsed = parsed_schema(op);
  std::vector<c10::Argument> arguments;
  arguments.reserve(registration.arguments.size());
  for (const SchemaArgument& argument : registration.arguments) {
    arguments.push_back(schema_argument(op, registration, argument, parsed));
  }
  auto [bare_name, overload] = operator_name(name);
  c10::FunctionSchema schema(
      std::move(bare_name), std::move(overload), std::move(arguments),
      (registration.has_all_results ? parse_schema("f() -> " + registration.results) : parsed)
          .returns());
  if (registration.trusts_schema) schema.setAliasAnalysis(c10::AliasAnalysisKind::FROM_SCHEMA);
  return schema;
}

/// A tag by its name or its number.
inline at::Tag tag_called(std::string_view name) {
  require_known_tag(name);
#define OPWRIGHT_DETAIL_TAG(tag) std::pair<std::string_view, at::Tag>(#tag, at::Tag::tag)
  for (const auto& [known, tag] : {OPWRIGHT_DETAIL_NAMED_TAGS(OPWRIGHT_DETAIL_TAG)}) {
    if (known == name) return tag;
  }
#undef OPWRIGHT_DETAIL_TAG
  return static_cast<at::Tag>(size_literal(name));
}

inline c10::DispatchKey key_called(std::string_view name) {
  for (int code = 1; code <= static_cast<int>(c10::DispatchKey::EndOfAliasKeys); ++code) {
    const auto key = static_cast<c10::DispatchKey>(code);
    if (name == c10::toString(key)) return key;
  }
  fail({name, " is not the name of a dispatch key, as \"CPU\" and \"XPU\" are"});
}

/// The key that a user has named for a kernel.
inline c10::DispatchKey key_of(const Kernel& kernel) {
  if (kernel.device.starts_with("Composite")) {
    fail({"instead of a kernel for ", kernel.device, ", say .any_device() or .composite()"});
  }
  return key_called(kernel.device);
}

inline TorchFacts facts_of(const Op& op) {
  std::ranges::for_each(op.kernels, key_of);
  const bool is_tagged =
      std::ranges::count(op.tags, at::Tag::nondeterministic_seeded, tag_called) > 0;
  return {is_tagged || is_random(op),
          [](std::string_view key) { return c10::isBackendDispatchKey(key_called(key)); }};
}

OPWRIGHT_END_DETAIL
