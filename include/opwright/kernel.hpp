// All that a file of portable kernels needs: it writes them and defines their ops. A host checks
// the definitions later, so this header compiles quickly. It needs C++20 and no framework.
#pragma once

// IWYU pragma: begin_exports
#include <opwright/define/library.hpp>
#include <opwright/formula/macro.hpp>
#include <opwright/kernel/atomic.hpp>
#include <opwright/kernel/list.hpp>
#include <opwright/kernel/macros.hpp>
#include <opwright/kernel/random.hpp>
#include <opwright/kernel/summed_view.hpp>
#include <opwright/kernel/view.hpp>
#include <opwright/math/functions.hpp>
// IWYU pragma: end_exports
