// Checks that a call gives the same values however it is run.
#pragma once

#include <ATen/Parallel.h>

#include <algorithm>
#include <cfloat>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <opwright/catalog/read_kernels.hpp>
#include <opwright/testing/guarded_call.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Where the terms of a sum cancel, its rounding errors follow the size of the terms, and not its
/// own. A call on the inputs' absolute values shows that size. An element of `got` that is off by
/// no more than such an error gets its expected value.
inline void forgive_cancellation(const Subject& subject, const Stack& arguments, Outcome& got,
                                 const Outcome& expected) {
  constexpr double kRoundings = 4;
  const Stack absolute = subject.mapped(arguments, [](const Param&, const at::Tensor& tensor) {
    if (!is_dense(tensor) || !tensor.is_floating_point() || tensor.itemsize() == 1) return tensor;
    return replica(values_of(tensor).abs(), tensor.scalar_type(), tensor.device());
  });
  if (got.size() != expected.size() || refusal(subject, absolute)) return;
  const Outcome terms = subject.run(absolute);
  for (size_t i = 0; i < got.size(); ++i) {
    const auto sum = std::ranges::find(terms, got[i].name, &Output::name);
    const at::ScalarType dtype = got[i].tensor.scalar_type();
    if (sum == terms.end() || (dtype != at::kFloat && dtype != at::kDouble)) continue;
    const at::Tensor found = values_of(got[i].tensor);
    const at::Tensor wanted = values_of(expected[i].tensor).to(dtype);
    const at::Tensor size = values_of(sum->tensor).abs().nan_to_num(0, 0);
    if (found.sizes() != wanted.sizes() || found.sizes() != size.sizes()) continue;
    const double step = dtype == at::kFloat ? FLT_EPSILON : DBL_EPSILON;
    got[i].tensor = wanted.where(found.sub(wanted).abs().le(size.mul(kRoundings * step)), found);
  }
}

/// For two outcomes of `arguments`, whose sums may have been made in different orders.
inline void expect_same_sums(const Subject& subject, const Stack& arguments, Outcome got,
                             const Outcome& expected, Pieces situation) {
  if (difference(got, expected, subject.tolerance).empty()) return;
  if (!subject.tolerance) forgive_cancellation(subject, arguments, got, expected);
  subject.expect_equal(got, expected, situation);
}

inline void check_dtype(const Subject& subject, const Stack& arguments) {
  const Stack wide = widest_accepted(subject, arguments);
  if (subject.text(wide) == subject.text(arguments)) return;
  expect_same_sums(subject, arguments, subject.run(arguments), subject.run(wide),
                   {"against the same values in the widest dtype"});
}

/// Takes the op's arguments, and returns its visible results.
using Reference = std::function<Stack(Stack& arguments)>;

inline void check_reference(const Subject& subject, const Reference& reference, const Stack& given,
                            c10::Device device) {
  const Op& op = subject.op;
  Stack arguments = subject.converted(subject.moved_to(given, at::kCPU), at::kDouble);
  subject.reseed(arguments);
  const Stack results = reference(arguments);
  Outcome expected;
  const IValue* next = results.data();
  for (const Param& result : op.results) {
    if (!result.hidden) add_outputs(expected, result, result.name, *next++);
  }
  subject.add_mutated(expected, arguments);

  const bool stays = device == subject.device_of(given);
  const Outcome got =
      subject.call_public(stays ? subject.copied(given) : subject.moved_to(given, device));
  expect_same_sums(subject, given, got, expected, {"on ", device.str(), " against the reference"});
}

inline void require_same_types(const Subject& subject, const opwright_signature& reference) {
  std::string arguments;
  std::string results;
  for (const Param& param : subject.op.arguments) append_item(arguments, {type_text(param.type)});
  for (const Param& param : subject.op.results) {
    if (!param.hidden) append_item(results, {type_text(param.type)});
  }
  const std::string expected = concat({"(", arguments, ") -> (", results, ")"});
  const std::string found = types_text(reference, /*with_views=*/false);
  if (found == expected) return;
  subject.self.fail(
      {"the reference has another signature\n  expected  ", expected, "\n  got       ", found});
}

class ThreadCount {
 public:
  explicit ThreadCount(int count) { at::set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { at::set_num_threads(before_); }

 private:
  int before_ = at::get_num_threads();
};

inline void check_threads(const Subject& subject, const Stack& arguments) {
  const auto run_on = [&](int threads) {
    const ThreadCount count(threads);
    return subject.run(arguments);
  };
  const Kernel* kernel = subject.op.portable() ? subject.kernel_for(arguments, "CPU") : nullptr;
  // Where atomics hand out slots, the order of a result varies by right.
  const bool may_reorder = kernel != nullptr && kernel->has(OPWRIGHT_KERNEL_UNORDERED);
  const Outcome expected = run_on(1);
  for (const int threads : {2, 3}) {
    const Outcome got = run_on(threads);
    if (may_reorder && difference(sorted(got), sorted(expected), Tolerance()).empty()) continue;
    expect_same_sums(subject, arguments, got, expected, {"on ", threads, " threads against one"});
  }
}

/// A tensor with its `...` as one dimension.
inline at::Tensor folded(const Param& param, const at::Tensor& tensor) {
  const auto named = static_cast<int64_t>(param.shape.dimensions.size());
  return tensor.dim() == named ? tensor.unsqueeze(0) : tensor.flatten(0, tensor.dim() - named - 1);
}

inline void check_slices(const Subject& subject, const Stack& arguments) {
  const auto unbatched = [](const Output& output) { return !output.param->shape.has_ellipsis; };
  Outcome whole = subject.run(arguments);
  std::erase_if(whole, unbatched);
  if (whole.empty()) return;
  const int64_t count = folded(*whole[0].param, whole[0].tensor).size(0);
  if (count < 2) return;
  for (const int64_t index : {int64_t{0}, count / 2, count - 1}) {
    const auto slice = [&](const Param& param, const at::Tensor& tensor) {
      return param.shape.has_ellipsis ? folded(param, tensor).select(0, index) : tensor;
    };
    Outcome alone = subject.run(subject.mapped(arguments, slice));
    std::erase_if(alone, unbatched);
    Outcome expected = whole;
    for (Output& output : expected) output.tensor = slice(*output.param, output.tensor);
    subject.expect_equal(alone, expected,
                         {"for slice ", index, " of \"...\" alone against the whole"});
  }
}

}  // namespace harness
OPWRIGHT_END_DETAIL
