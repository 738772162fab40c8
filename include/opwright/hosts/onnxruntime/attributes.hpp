// Reads a node's attributes. The C API does not tell an attribute's type, so each is tried.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/call/onnx_node.hpp>
#include <opwright/hosts/onnxruntime/tensor.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

/// The names that one wrong, missing, added or swapped character, or capitals, make of `name`.
inline std::vector<std::string> misspellings_of(const std::string& name) {
  std::string capitals = name;
  for (char& letter : capitals) letter = static_cast<char>(std::toupper(letter));
  std::vector<std::string> names{capitals, capitals[0] + name.substr(1)};
  for (size_t i = 0; i <= name.size(); ++i) {
    names.emplace_back(name).erase(i, 1);
    if (i + 1 < name.size()) names.emplace_back(name).replace(i, 2, {name[i + 1], name[i]});
    for (const char letter : std::string_view("abcdefghijklmnopqrstuvwxyz_")) {
      names.emplace_back(name).replace(i, 1, 1, letter);
      names.emplace_back(name).insert(i, 1, letter);
    }
  }
  return names;
}

class Attributes {
 public:
  Attributes(const Api& api, const OrtKernelInfo* node) : api_(api), node_(node) {}

  /// Throws if the node was written for a later release.
  void check_version() const {
    int64_t version = kOpsetVersion;
    api_.succeeds(api_.KernelInfoGetAttribute_int64(node_, kVersionAttribute, &version));
    if (version <= kOpsetVersion) return;
    fail({"the node has version ", version, ", but this release of opwright reads up to ",
          kOpsetVersion, ". Upgrade opwright"});
  }

  /// Throws if the node's lists do not start where the op's do.
  void check_single_inputs(size_t expected) const {
    int64_t written = 0;
    if (!api_.succeeds(api_.KernelInfoGetAttribute_int64(node_, kSinglesAttribute, &written)) ||
        std::cmp_equal(written, expected)) {
      return;
    }
    fail({"the node has ", written, " inputs before its lists, but the op now has ", expected,
          ". Export the model again"});
  }

  /// The argument, if an attribute gives it.
  std::optional<Value> find(const Param& param) const {
    std::optional<Value> plain = find_plain(param);
    const std::string name = concat({param.name, kLiteralSuffix});
    const std::optional<std::string> literal = find_string(name);
    if (!literal) return plain;
    if (plain) fail({"the node has both ", param.name, " and ", name});
    return literal_argument(param, *literal);
  }

  /// For an argument that is about to get its default. The C API cannot list attributes.
  void refuse_misspelt(const Op& op, const Param& param) const {
    for (const std::string& name : misspellings_of(param.name)) {
      if (!find_list(api_.KernelInfoGetAttributeArray_int64, name.c_str())) continue;
      if (std::ranges::find(op.arguments, name, &Param::name) != op.arguments.end()) continue;
      fail({"it has no argument ", name, ". Did you mean ", param.name, "?"});
    }
  }

 private:
  std::optional<Value> find_plain(const Param& param) const {
    const char* name = param.name.c_str();
    int64_t integer = 0;
    if (api_.succeeds(api_.KernelInfoGetAttribute_int64(node_, name, &integer))) {
      return numeric_argument(param, {OPWRIGHT_INT64, &integer, 1, 0});
    }
    float real = 0;
    if (api_.succeeds(api_.KernelInfoGetAttribute_float(node_, name, &real))) {
      return numeric_argument(param, {OPWRIGHT_FLOAT32, &real, 1, 0});
    }
    if (const auto text = find_string(param.name)) return string_argument(param, *text);

    OrtAllocator* allocator = nullptr;
    OrtValue* tensor = nullptr;
    api_.check(api_.GetAllocatorWithDefaultOptions(&allocator));
    if (api_.succeeds(api_.KernelInfoGetAttribute_tensor(node_, name, allocator, &tensor))) {
      const Owned<OrtValue> owned(tensor, api_.ReleaseValue);
      return TensorReader(api_).numbers(param, tensor);
    }

    // Lists come last, because an attribute of any other type reads as an empty list.
    const auto integers = find_list(api_.KernelInfoGetAttributeArray_int64, name);
    const auto reals = find_list(api_.KernelInfoGetAttributeArray_float, name);
    if (!integers && !reals) return std::nullopt;
    if (!is_numeric(param.type)) {
      wrong_attribute(param, {"a list. Write it as the string ", name, kLiteralSuffix});
    }
    if (integers && (!reals || reals->empty())) {
      return numeric_argument(param, {OPWRIGHT_INT64, integers->data(), integers->size(), 1});
    }
    return numeric_argument(param, {OPWRIGHT_FLOAT32, reals->data(), reals->size(), 1});
  }

  std::optional<std::string> find_string(const std::string& name) const {
    size_t size = 0;
    if (!api_.succeeds(api_.KernelInfoGetAttribute_string(node_, name.c_str(), nullptr, &size))) {
      return std::nullopt;
    }
    std::string text(size, '\0');
    api_.check(api_.KernelInfoGetAttribute_string(node_, name.c_str(), text.data(), &size));
    text.pop_back();
    return text;
  }

  template <class T>
  std::optional<std::vector<T>> find_list(OrtStatus* (*get)(const OrtKernelInfo*, const char*, T*,
                                                            size_t*),
                                          const char* name) const {
    size_t size = 0;
    if (!api_.succeeds(get(node_, name, nullptr, &size))) return std::nullopt;
    std::vector<T> items(size);
    api_.check(get(node_, name, items.data(), &size));
    return items;
  }

  const Api& api_;
  const OrtKernelInfo* node_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
