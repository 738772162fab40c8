// Nodes, edges, versions and tangents.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/_make_dual.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function.h>

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

using torch::autograd::impl::bump_version;
using torch::autograd::impl::gradient_edge;
using torch::autograd::impl::set_gradient_edge;

/// A shared_ptr in 2.10, and an intrusive_ptr from 2.13.
using NodePointer = decltype(torch::autograd::Edge::function);

template <class Node, class... Args>
auto make_node(Args&&... args) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(std::forward<Args>(args)...);
  } else {
    // This deleter frees a long chain of nodes without recursion.
    return std::shared_ptr<Node>(new Node(std::forward<Args>(args)...),
                                 [](Node* node) { deleteNode(node); });
  }
}

/// Tells PyTorch's hooks, where it has them, that a node is complete.
template <class Pointer>
void announce_node([[maybe_unused]] const Pointer& node) {
  if constexpr (requires { fire_node_creation_hooks(node); }) fire_node_creation_hooks(node);
}

/// The base of a node that frees what it has saved as soon as only weak references are left.
template <class Base = torch::autograd::Node>
struct ReleasingNode : Base {
  using Base::Base;
};

template <class Base>
  requires std::is_base_of_v<c10::intrusive_ptr_target, Base>
struct ReleasingNode<Base> : Base {
  using Base::Base;

  void release_resources() override {
    this->release_variables();
    if constexpr (requires(Base& node) { node.release_resources(); }) Base::release_resources();
  }
};

/// What torch::autograd::Function makes of a result that is its input: a view that can take a
/// history of its own, and refuses to be written to.
inline at::Tensor read_only_view(const at::Tensor& input) {
  const at::NoGradGuard no_history;
  at::Tensor view = input.view_as(input);
  if (auto* meta = torch::autograd::impl::get_view_autograd_meta(view)) {
    meta->set_creation_meta(torch::autograd::CreationMeta::IN_CUSTOM_FUNCTION);
  }
  return view;
}

// PyTorch has one level of forward mode. Nested torch.func.jvp calls each wrap their tensors.
inline constexpr uint64_t kForwardLevel = 0;

/// Undefined if it has none.
inline const at::Tensor& tangent_of(const at::Tensor& tensor) {
  return tensor._fw_grad(kForwardLevel);
}

inline at::Tensor without_tangent(const at::Tensor& tensor) {
  return tensor._fw_primal(kForwardLevel);
}

inline void set_tangent(const at::Tensor& tensor, const at::Tensor& tangent) {
  tensor._set_fw_grad(tangent, kForwardLevel, /*is_inplace_op=*/false);
}

inline at::Tensor with_tangent(const at::Tensor& primal, const at::Tensor& tangent) {
  return at::_make_dual(primal, tangent, kForwardLevel);
}

inline void run_in_forward_mode(c10::function_ref<void()> step) {
  using torch::autograd::ForwardADLevel;
  const auto leave = c10::make_scope_exit(
      [level = ForwardADLevel::get_next_idx()] { ForwardADLevel::release_idx(level); });
  step();
}

OPWRIGHT_END_DETAIL
