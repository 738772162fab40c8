// Matches positional and named arguments to an op's parameters, by Python's rules.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <opwright/base/buffer.hpp>
#include <opwright/catalog/op.hpp>
#include <opwright/catalog/schema.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The arguments do not fit the op's signature. Python sees a TypeError.
class SignatureError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] inline void wrong_call(const Op& op, Pieces message) {
  throw SignatureError(named_error(op, concat({concat(message), "\n  ", schema_text(op)})));
}

/// `type` is that of the argument, or of the item of it that is at fault.
[[noreturn]] inline void wrong_type(const Op& op, const Param& argument, TypeCode type,
                                    std::string_view got) {
  const char* expected = "an array";
  if (type.kind == OPWRIGHT_KIND_INTEGER) expected = "an integer";
  if (type.kind == OPWRIGHT_KIND_REAL) expected = "a number";
  if (type.kind == OPWRIGHT_KIND_BOOLEAN) expected = "a bool";
  if (type.kind == OPWRIGHT_KIND_STRING) expected = "a string";
  if (type.kind == OPWRIGHT_KIND_DTYPE) expected = "a dtype";
  if (type.required().is_list()) expected = "a list";
  wrong_call(op, {argument.name, ": expected ", expected, ", got ", got});
}

/// Notes which arguments a call gives. The first `positional` ones are given from the start.
class ArgumentMatcher {
 public:
  ArgumentMatcher(const Op& op, size_t positional) : op_(op), given_(op.arguments.size()) {
    size_t most = 0;
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      given_[i] = i < positional;
      most += op.arguments[i].keyword_only ? 0 : 1;
    }
    if (positional > most) {
      wrong_call(op, {"it takes ", most, " positional arguments, but ", positional, " were given"});
    }
  }

  /// The index of the argument that is given as `name`.
  size_t give(std::string_view name) {
    const size_t index = find_param(op_.arguments, name);
    if (index == kNone) wrong_call(op_, {"it has no argument called ", name});
    if (given_[index]) wrong_call(op_, {name, " is given twice"});
    given_[index] = true;
    return index;
  }

  void require_the_rest_have_defaults() const {
    for (const Param& argument : op_.arguments) {
      if (given_[argument.index] || argument.default_value) continue;
      wrong_call(op_, {argument.name, " is missing"});
    }
  }

 private:
  const Op& op_;
  Buffer<bool> given_;
};

OPWRIGHT_END_DETAIL
