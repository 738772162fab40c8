// Short ways to define ops and to look at what goes wrong.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <exception>
#include <functional>
#include <string>

#include <opwright/opwright.hpp>

namespace ow = opwright;
using opwright::arg, opwright::In, opwright::InOut, opwright::Out;
using testing::ElementsAre, testing::HasSubstr;

/// The running test's own namespace.
inline std::string space() { return testing::UnitTest::GetInstance()->current_test_info()->name(); }

/// The message of what `action` throws, or nothing.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

/// Runs a library block in the test's namespace, and returns its errors.
inline std::string define(const std::function<void(ow::Library&)>& block) {
  return error_of([&] { ow::define(space(), block); });
}

inline void expect_text(const std::string& message, const char* part, int line) {
  EXPECT_THAT(message, HasSubstr(part)) << "expected on line " << line;
}

/// Runs the statements as a library block `m`, which must succeed.
#define DEFINE(...) ASSERT_EQ(define([](ow::Library& m) { __VA_ARGS__; }), "")

/// Likewise, but it must fail with `message`.
#define EXPECT_REFUSED(message, ...) \
  expect_text(define([](ow::Library& m) { __VA_ARGS__; }), message, __LINE__)

#define EXPECT_ERROR(message, ...) expect_text(error_of([&] { __VA_ARGS__; }), message, __LINE__)

inline bool exists(const std::string& name) {
  return ow::find_op(space() + "::" + name).has_value();
}

inline const ow::detail::Op& op_named(const std::string& name) {
  const ow::detail::LocalCatalog catalog;
  const ow::detail::Op* op = catalog.refreshed()->find(
      name.find("::") == std::string::npos ? space() + "::" + name : name);
  if (op == nullptr) throw std::logic_error(name + " is not defined");
  return *op;
}

/// The schema from its opening parenthesis on.
inline std::string schema(const std::string& name) {
  const std::string text = ow::detail::schema_text(op_named(name));
  return text.substr(text.find('('));
}
