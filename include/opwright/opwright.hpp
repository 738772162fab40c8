// <opwright/kernel.hpp>, and the functions that check and list a binary's own ops.
#pragma once

// IWYU pragma: begin_exports
#include <opwright/catalog/query.hpp>
#include <opwright/kernel.hpp>
// IWYU pragma: end_exports
