// ATen ops, and the host that registers all ops of a binary in PyTorch's dispatcher.
//
// With OPWRIGHT_SEPARATE_TORCH_HOST, this header leaves the host out and compiles several times
// faster. One file of the binary then includes <opwright/hosts/torch/host.hpp>. CMake's
// opwright::torch does both.
#pragma once

// IWYU pragma: begin_exports
#ifndef AT_PER_OPERATOR_HEADERS
#include <ATen/ATen.h>
#endif
#include <torch/library.h>

#include <opwright/hosts/torch/call.hpp>
#include <opwright/hosts/torch/devices.hpp>
#include <opwright/hosts/torch/op_macro.hpp>
#include <opwright/hosts/torch/statement.hpp>
#include <opwright/opwright.hpp>
#ifndef OPWRIGHT_SEPARATE_TORCH_HOST
#include <opwright/hosts/torch/host.hpp>
#endif
// IWYU pragma: end_exports
