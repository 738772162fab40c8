// Makes a call's tensors safe for a kernel: on one device, apart in memory, and contiguous.
#pragma once

#include <cstddef>

#include <opwright/hosts/torch/operator.hpp>
#include <opwright/hosts/torch/overlap.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

[[noreturn]] OPWRIGHT_COLD inline void two_devices(const Param& first, c10::Device expected,
                                                   const Param& second, c10::Device found) {
  fail({first.name, " is on ", expected.str(), ", but ",
        &first == &second ? "a later item of " : "", second.name, " is on ", found.str()});
}

/// The one device of a call's tensors, or the CPU if there are none.
OPWRIGHT_GLUE inline c10::Device common_device(const Operator& self, const IValue* arguments) {
  if (self.anchored) return arguments[-1].toTensor().device();
  c10::Device device = at::kCPU;
  const Param* first = nullptr;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (first == nullptr) {
      first = &param;
      device = tensor.device();
    } else if (tensor.device() != device) {
      two_devices(*first, device, param, tensor.device());
    }
  }
  return device;
}

OPWRIGHT_COLD inline at::Tensor contiguous_copy(const at::Tensor& tensor) {
  return tensor.clone(at::MemoryFormat::Contiguous);
}

/// Copies each input that shares memory with a mutated argument, so the kernel reads the values
/// from before the call, as it would in a compiled graph. Throws if writes could collide.
OPWRIGHT_GLUE inline void separate_writes(const Operator& self, IValue* arguments) {
  ParamTensors written;
  for (const auto& [param, tensor] : GivenTensors(self, arguments)) {
    if (!param.mutated) continue;
    if (overlaps_itself(tensor)) {
      fail({param.name, " is mutated, but several of its elements share memory. Clone it first"});
    }
    for (const auto& [other_param, other] : written) {
      if (!may_overlap(other, tensor)) continue;
      fail({other_param.name, " and ", param.name, " are both mutated, but they overlap"});
    }
    written.push_back({param, tensor});
  }
  for (const size_t i : self.tensors) {
    if (self.op.arguments[i].mutated) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      for (const auto& [param, other] : written) {
        if (may_overlap(other, tensor)) return tensor.clone();
      }
      return tensor;
    });
  }
}

/// The copies that stand in for mutated arguments.
class WriteBacks {
 public:
  /// Returns `copy`, and remembers it if the kernel writes to it.
  OPWRIGHT_COLD at::Tensor replace(const Param& param, const at::Tensor& original,
                                   at::Tensor copy) {
    if (param.mutated) pairs_.push_back({original, copy});
    return copy;
  }

  void commit() const {
    for (const auto& [original, copy] : pairs_) original.copy_(copy);
  }

 private:
  struct Pair {
    at::Tensor original;
    at::Tensor copy;
  };

  Sequence<Pair> pairs_;
};

/// Calls an op that mutates on copies of its conjugated and negated views. PyTorch's own fallback
/// for those takes every such op to return its mutated argument.
OPWRIGHT_COLD inline void run_resolved(const Operator& self, const c10::OperatorHandle& handle,
                                       Stack& stack) {
  WriteBacks write_backs;
  self.map_arguments(self.arguments(stack), [&](const Param& param, const at::Tensor& tensor) {
    if (!tensor.is_conj() && !tensor.is_neg()) return tensor;
    return write_backs.replace(param, tensor, contiguous_copy(tensor));
  });
  call_boxed(handle, stack);
  write_backs.commit();
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
