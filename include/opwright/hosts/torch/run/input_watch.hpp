// Catches an ATen kernel that writes to an argument which its schema does not mark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/hosts/torch/compat/autograd.hpp>
#include <opwright/hosts/torch/compat/tensor.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool share_storage(const at::Tensor& a, const at::Tensor& b) {
  const c10::Storage& first = storage_of(a);
  const c10::Storage& second = storage_of(b);
  return a.is_same(b) || (first && second && first.is_alias_of(second));
}

/// Version counters show what other ops write. A write through a pointer shows only in the
/// elements, which are compared where that is cheap or likely to pay.
class InputWatch {
 public:
  /// Takes the arguments before the call. With `are_copies`, some may be copies, which lose a
  /// write.
  InputWatch(const TorchOp& self, const GivenTensors& given, bool are_copies)
      : self_(self), are_copies_(are_copies) {
    for (const auto& [param, tensor] : given) versions_.push_back(version_of(tensor));
    if (is_first_ || are_copies) keep_elements(given);
  }

  /// Takes them afterwards.
  void check(const GivenTensors& given) const {
    size_t next = 0;
    for (const auto& [param, tensor] : given) {
      if (next == versions_.size()) break;
      const size_t at = next++;
      if (param.mutated) {
        set_version(tensor, versions_[at]);  // The whole call has been counted as one write.
        continue;
      }
      const bool counted = version_of(tensor) > versions_[at] && !shares_a_counter(tensor, given);
      if (counted || (!elements_.empty() && differs(tensor, elements_[at]))) written(param, tensor);
    }
    if (is_first_) self_.findings.inputs_were_compared = true;
  }

 private:
  static constexpr size_t kMostBytes = size_t{1} << 20U;  // That a first call compares of a tensor.

  /// Its C++ type allows a write that the written schema does not mention. A debug build
  /// suspects all.
  bool is_suspect(const Param& param) const {
    const Op& op = self_.op;
    if (op.is_debug) return true;
    return !op.written_schema.empty() && !param.declared_read_only &&
           (param_at(*op.signature, param.position).flags & OPWRIGHT_PARAM_MUTATED) != 0;
  }

  void keep_elements(const GivenTensors& given) {
    for (const auto& [param, tensor] : given) {
      const bool can = !param.mutated && is_plain(tensor) && tensor.is_cpu() &&
                       !tensor.is_quantized() && tensor.is_contiguous();
      const bool keeps = can && ((is_first_ && tensor.nbytes() <= kMostBytes) || is_suspect(param));
      elements_.emplace_back(keeps ? bytes_of(tensor) : std::string_view());
    }
  }

  static std::string_view bytes_of(const at::Tensor& tensor) {
    return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
  }

  static bool differs(const at::Tensor& tensor, const std::string& before) {
    return !before.empty() && tensor.is_contiguous() && bytes_of(tensor) != before;
  }

  /// Views of one tensor count their writes together.
  static bool shares_a_counter(const at::Tensor& input, const GivenTensors& given) {
    for (const auto& [param, tensor] : given) {
      if (param.mutated && share_storage(input, tensor)) return true;
    }
    return false;
  }

  /// Where no compiler can see the op and no write is lost, the call has done what its caller
  /// meant.
  void written(const Param& param, const at::Tensor& tensor) const {
    if (self_.findings.harnesses > 0) return;
    const std::string text =
        concat({"the kernel writes to ", param.name,
                ", but the schema does not say so. Declare it with .mutates(\"", param.name,
                "\"), or as Tensor! in .schema()"});
    if (are_copies_ || self_.op.has_fake() || self_.op.is_debug) fail({text});
    if (!tensor.is_inference()) bump_version(tensor);
    self_.warn(self_.findings.write_warning, {text});
  }

  const TorchOp& self_;
  bool are_copies_;
  bool is_first_ =
      self_.op.is_debug || !self_.findings.inputs_were_compared.load(std::memory_order_relaxed);
  // One of each per tensor.
  c10::SmallVector<uint32_t, 8> versions_;
  std::vector<std::string> elements_;
};

OPWRIGHT_END_DETAIL
