// Checks an op from a GoogleTest file, with no Python.
//
//     TEST(Ops, Add) { EXPECT_TRUE(opwright::testing::check("demo::add")); }
#pragma once

// IWYU pragma: begin_exports
#include <opwright/testing/check.hpp>
#include <opwright/torch.hpp>
// IWYU pragma: end_exports
