// Finds the results of an ATen kernel that share memory, though the schema promises new tensors. A
// compiled graph could overwrite one through the other.
#pragma once

#include <algorithm>
#include <vector>

#include <opwright/hosts/torch/run/input_watch.hpp>

OPWRIGHT_BEGIN_DETAIL

class Aliases {
 public:
  Aliases(const TorchOp& self, const IValue* arguments, const Results& results)
      : given_(self, arguments) {
    for (const Param& result : self.op.results) {
      if (is_an_argument(result, arguments)) continue;
      if (result.has_alias_mark && result.may_be == kNone) continue;
      for (const at::Tensor& tensor : TensorsIn(results[result.index])) {
        if (tensor.defined()) returned_.push_back({&result, tensor});
      }
    }
  }

  /// Takes one of the results.
  bool include(const at::Tensor& tensor) const {
    const auto shares = [&](const auto& other) { return share_storage(tensor, other.tensor); };
    return std::ranges::any_of(given_, shares) || std::ranges::count_if(returned_, shares) > 1;
  }

  /// For the test harness, where `.as_is()` has let them pass.
  void refuse() const {
    for (auto each = returned_.begin(); each != returned_.end(); ++each) {
      for (const auto& [param, tensor] : given_) {
        if (share_storage(each->tensor, tensor)) refuse(*each->result, "argument", param);
      }
      for (auto other = returned_.begin(); other != each; ++other) {
        if (share_storage(each->tensor, other->tensor))
          refuse(*each->result, "result", *other->result);
      }
    }
  }

 private:
  struct Returned {
    const Param* result;
    at::Tensor tensor;
  };

  [[noreturn]] static void refuse(const Param& result, const char* kind, const Param& other) {
    fail({"the result ", result.name, " shares memory with the ", kind, " ", other.name,
          ", so a compiled graph could overwrite one through the other. ", "Return a clone()"});
  }

  GivenTensors given_;
  std::vector<Returned> returned_;
};

OPWRIGHT_END_DETAIL
