// Portable kernels as custom calls of XLA, and so of JAX. It needs no header or library of
// theirs.
//
// A shared library that includes this file exports the handlers opwright_xla_cpu and
// opwright_xla_cuda. With OPWRIGHT_SEPARATE_XLA_HOST it does not, and one translation unit
// includes <opwright/hosts/xla/host.hpp>.
#pragma once

#include <opwright/opwright.hpp>  // IWYU pragma: export

#ifndef OPWRIGHT_SEPARATE_XLA_HOST
#include <opwright/hosts/xla/host.hpp>
#endif
