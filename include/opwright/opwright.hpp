// Portable kernels and the registry. This header needs C++20 and no framework.
#pragma once

// IWYU pragma: begin_exports
#include <opwright/kernel/atomic.hpp>
#include <opwright/kernel/kernel.hpp>
#include <opwright/kernel/view.hpp>
#include <opwright/registry/library.hpp>
#include <opwright/registry/query.hpp>
// IWYU pragma: end_exports
