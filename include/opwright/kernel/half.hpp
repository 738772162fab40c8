// The earlier path of float16 and bfloat16, which <opwright/kernel.hpp> brings.
#pragma once

#include <opwright/types/half.hpp>  // IWYU pragma: export
