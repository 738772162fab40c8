// Says how a call's shapes differ from the shape text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/call/operand.hpp>
#include <opwright/shape/arithmetic.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The tensor that an argument has at one position of the lists, or with kNone outside them. It may
/// be null.
inline const Operand* tensor_at(const Operand& argument, size_t item) {
  if (argument.tensor) return &argument;
  return argument.items != nullptr && item != kNone ? &argument.items[item] : nullptr;
}

struct SizeErrors {
  std::string text(int64_t size) const { return arithmetic.text(size); }

  std::string text(Extents sizes) const {
    std::string items;
    for (const int64_t size : sizes) append_item(items, {text(size)});
    return concat({"[", items, "]"});
  }

  std::string name_of(size_t argument) const {
    const Operand* tensor = tensor_at(operands[argument], item);
    return tensor != nullptr ? tensor->slot().name() : op.arguments[argument].name;
  }

  /// As in "x has 3 columns".
  std::string size_of(const Operand& tensor, size_t d) const {
    const Extents sizes = tensor.tensor->sizes;
    const std::string start = concat({tensor.slot().name(), " has ", text(sizes[d])});
    if (tensor.param->shape.dimensions.size() != 2) return concat({start, " in dimension ", d});
    return concat({start, d + 1 == sizes.size() ? " columns" : " rows"});
  }

  [[noreturn]] void wrong_rank(const Operand& tensor) const {
    const Shape& shape = tensor.param->shape;
    const char* bound = shape.has_ellipsis         ? " or more"
                        : tensor.param->broadcasts ? " or less"
                                                   : "";
    mismatch({tensor.slot().name(), " has rank ", tensor.tensor->rank(), ", but needs rank ",
              shape.dimensions.size(), bound});
  }

  /// Adds the shape text and the shape of each tensor.
  [[noreturn]] void mismatch(Pieces headline) const {
    std::string expected;
    std::string got;
    for (const Operand& operand : operands) {
      const Operand* tensor = tensor_at(operand, item);
      if (tensor == nullptr) continue;
      const std::string name = tensor->slot().name();
      append(expected, {"  ", name, ": ", op.symbols.text(tensor->param->shape)});
      append(got, {"  ", name, ": ", text(tensor->tensor->sizes)});
    }
    if (expected.empty()) fail(headline);
    fail({concat(headline), "\n  expected", expected, "\n  got     ", got});
  }

  const Op& op;
  Operands operands;
  Arithmetic arithmetic;
  size_t item;
};

OPWRIGHT_END_DETAIL
