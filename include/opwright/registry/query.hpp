// The earlier path of the queries, which <opwright/opwright.hpp> brings.
#pragma once

#include <opwright/catalog/query.hpp>  // IWYU pragma: export
