// Turns an op's description into what the dispatcher registers.
#pragma once

#include <ATen/core/enum_tag.h>
#include <ATen/core/function_schema.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/hosts/torch/tensors.hpp>
#include <opwright/registry/schema.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

OPWRIGHT_COLD inline c10::FunctionSchema parse_schema(const std::string& text) {
  try {
    return torch::jit::parseSchema(text, /*allow_typevars=*/false);
  } catch (const std::exception& error) {
    fail({"PyTorch cannot read the schema ", text, ": ", error.what()});
  }
}

OPWRIGHT_COLD inline IValue constant_value(std::string_view name, opwright_kind kind) {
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

OPWRIGHT_COLD inline IValue default_value(const Value& value, TypeCode type) {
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
  for (const Value& each : value.items) push(items, default_value(each, item));
  return list_of(item_type(item), std::move(items));
}

inline bool takes_tensors(const Op& op) {
  for (const Param& argument : op.arguments) {
    if (argument.type.holds_tensors()) return true;
  }
  return false;
}

/// PyTorch finds a call's device, also that of a fake result, only in its tensor arguments. So an
/// op that makes tensors from none gets an empty one as its first argument.
OPWRIGHT_COLD inline bool needs_anchor(const Op& op) {
  bool makes_tensors = false;
  for (const Param& result : op.results) {
    makes_tensors = makes_tensors || result.type.holds_tensors();
  }
  return makes_tensors && !takes_tensors(op) && op.mode != Op::Mode::composite;
}

/// Whether the kernels belong to an inner op, with a schema that compilers can handle, and the
/// public op is a wrapper that they trace through.
OPWRIGHT_COLD inline bool needs_wrapper(const Op& op) {
  bool reshapes = false;
  for (const Param& result : op.results) {
    reshapes = reshapes || result.hidden || result.same_as != kNone;
  }
  return needs_anchor(op) || (reshapes && op.mode != Op::Mode::composite);
}

/// The name of the op that has the kernels.
OPWRIGHT_COLD inline std::string inner_name(const Op& op) {
  std::string name = op.full_name();
  if (needs_wrapper(op)) name.insert(name.find(':') + 2, "_");
  return name;
}

/// The inner op returns hidden results too, and no argument.
OPWRIGHT_COLD inline std::string inner_results_text(const Op& op) {
  std::string text;
  for (const Param& result : op.results) {
    if (result.same_as == kNone) append_item(text, {type_text(result.type)});
  }
  return concat({"(", text, ")"});
}

/// PyTorch's parser cannot read every default, so they are set afterwards.
OPWRIGHT_COLD inline void set_defaults(const Op& op, c10::FunctionSchema& schema) {
  const c10::Argument* parsed = schema.arguments().data() + schema.arguments().size();
  for (size_t i = op.arguments.size(); i-- > 0;) {
    const Param& param = op.arguments[i];
    // An Argument has no setter, and the code that builds a new one is slow to compile.
    auto& value = const_cast<std::optional<IValue>&>((--parsed)->default_value());
    if (param.default_value) value.emplace(default_value(*param.default_value, param.type));
  }
}

/// Like `cloneWithReturns`, which compiles the copying of every part of a schema.
OPWRIGHT_COLD inline void set_results(c10::FunctionSchema& schema, std::string_view text) {
  using Results = std::vector<c10::Argument>;
  c10::FunctionSchema donor = parse_schema(concat({"f() -> ", text}));
  const_cast<Results&>(schema.returns()).swap(const_cast<Results&>(donor.returns()));
}

/// The schema that callers see, or that of the inner op behind it.
OPWRIGHT_COLD inline c10::FunctionSchema schema_of(const Op& op, bool inner) {
  const bool written = !op.written_schema.empty();
  std::string text = concat({inner ? inner_name(op) : op.full_name(), "("});
  if (inner && needs_anchor(op)) append(text, {"Tensor _anchor", op.arguments.empty() ? "" : ", "});
  if (written) {
    append(text, {op.written_schema.substr(1)});
  } else {
    append(text, {arguments_text(op, /*with_defaults=*/false), ") -> ", results_text(op)});
  }
  c10::FunctionSchema schema = parse_schema(text);
  if (!written) set_defaults(op, schema);
  if (inner) set_results(schema, inner_results_text(op));
  return schema;
}

/// A tag by its number, or by its name if a portable library can have use for it.
OPWRIGHT_COLD inline at::Tag tag_called(std::string_view name) {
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

OPWRIGHT_COLD inline c10::DispatchKey key_called(std::string_view name) {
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

}  // namespace detail
OPWRIGHT_END_NAMESPACE
