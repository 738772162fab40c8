// Loads a library of portable kernels and calls its ops on DLPack tensors, with no framework.
#pragma once

// IWYU pragma: begin_exports
#include <opwright/hosts/dlpack/module.hpp>
#include <opwright/opwright.hpp>
// IWYU pragma: end_exports
