// Catches a kernel that changes more of a mutated argument than its elements. Callers would miss
// that, or see it only in eager mode.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/call/operand.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL

class MutationWatch {
 public:
  /// Takes the arguments before the call.
  explicit MutationWatch(const GivenTensors& given) {
    for (const auto& [param, tensor] : given) {
      if (!param.mutated) continue;
      const c10::IntArrayRef sizes = tensor.sizes();
      const c10::IntArrayRef strides = strides_of(tensor);
      noted_.push_back({&param, sizes.size(), strides.size()});
      tensors_.push_back(tensor);
      extents_.append(sizes.begin(), sizes.end());
      extents_.append(strides.begin(), strides.end());
    }
  }

  /// Takes them afterwards.
  void check(const GivenTensors& given) const {
    size_t next = 0;
    const int64_t* extents = extents_.data();
    for (const auto& [param, tensor] : given) {
      if (!param.mutated) continue;
      if (next == noted_.size() || !tensor.is_same(tensors_[next].toTensor())) assigned(param);
      const c10::IntArrayRef sizes(extents, noted_[next].size_count);
      const c10::IntArrayRef strides(sizes.end(), noted_[next].stride_count);
      if (!tensor.sizes().equals(sizes)) {
        fail({"the kernel resizes ", param.name, " from ", sizes_text(sizes), " to ",
              sizes_text(tensor.sizes()),
              ", but an op may change only its elements, since a compiled graph would not follow. ",
              "Pass a tensor of that size, or say .as_is()"});
      }
      if (!strides_of(tensor).equals(strides)) {
        fail({"the kernel restrides ", param.name, ", but an op may change only its elements"});
      }
      extents = strides.end();
      ++next;
    }
    if (next != noted_.size()) assigned(*noted_[next].param);
  }

 private:
  struct Noted {
    const Param* param;
    size_t size_count;
    size_t stride_count;
  };

  static c10::IntArrayRef strides_of(const at::Tensor& tensor) {
    return is_plain(tensor) ? tensor.strides() : c10::IntArrayRef();
  }

  [[noreturn]] static void assigned(const Param& param) {
    fail({"the kernel assigns another tensor to ", param.name,
          ". Write into it with copy_, or say .reads(\"", param.name, "\") if it is only read"});
  }

  c10::SmallVector<Noted, 4> noted_;
  c10::SmallVector<IValue, 4> tensors_;    // Kept alive, so that no new one gets the same address.
  c10::SmallVector<int64_t, 24> extents_;  // The sizes and strides of each in turn.
};

OPWRIGHT_END_DETAIL
