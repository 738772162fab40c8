// ATen ops, and the host that registers all ops of a binary in PyTorch's dispatcher.
//
// It brings at::Tensor with its methods and operators, and the common factories. For any other
// function, include <ATen/ops/name.h>, or <ATen/ATen.h> for all of them.
//
// With OPWRIGHT_SEPARATE_TORCH_HOST, this header leaves the host out and compiles much faster.
// One file of the binary then includes <opwright/hosts/torch/host.hpp>. CMake's
// opwright::torch does both.
#pragma once

// Without this macro, PyTorch's headers would include all of its operators.
#pragma push_macro("AT_PER_OPERATOR_HEADERS")
#undef AT_PER_OPERATOR_HEADERS
#define AT_PER_OPERATOR_HEADERS

// IWYU pragma: begin_exports
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <opwright/hosts/torch/api/caller.hpp>
#include <opwright/hosts/torch/api/device_info.hpp>
#include <opwright/hosts/torch/api/like.hpp>
#include <opwright/hosts/torch/api/statement.hpp>
#include <opwright/opwright.hpp>
#ifndef OPWRIGHT_SEPARATE_TORCH_HOST
#include <opwright/hosts/torch/host.hpp>
#endif
// IWYU pragma: end_exports

#pragma pop_macro("AT_PER_OPERATOR_HEADERS")
