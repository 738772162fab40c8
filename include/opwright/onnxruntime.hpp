// Portable kernels as custom ops of ONNX Runtime 1.18 or later. This needs none of its headers.
//
// A shared library that includes this file exports RegisterCustomOps, so a session can load it.
// With OPWRIGHT_SEPARATE_ONNXRUNTIME_HOST, this file only declares, and one translation unit
// includes <opwright/hosts/onnxruntime/host.hpp>.
#pragma once

// IWYU pragma: begin_exports
#include <opwright/hosts/onnxruntime/interface.hpp>
#include <opwright/opwright.hpp>
// IWYU pragma: end_exports

#ifndef OPWRIGHT_SEPARATE_ONNXRUNTIME_HOST
#include <opwright/hosts/onnxruntime/host.hpp>
#endif
