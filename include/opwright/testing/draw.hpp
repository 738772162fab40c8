// Draws inputs for a portable op from its shape text.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <opwright/catalog/check_op.hpp>
#include <opwright/testing/subject.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Uniform in [low, high). It uses no distribution of the standard library, so a seed gives the
/// same values everywhere.
inline at::Tensor uniform(std::mt19937_64& random, c10::IntArrayRef sizes, double low,
                          double high) {
  at::Tensor tensor = new_tensor(sizes, at::kDouble, at::kCPU);
  std::generate_n(tensor.mutable_data_ptr<double>(), tensor.numel(), [&] {
    return low + (high - low) * static_cast<double>(random() >> 11U) * 0x1p-53;
  });
  return tensor;
}

class Drawer {
 public:
  using Fixed = std::map<std::string, IValue>;
  using Values = std::vector<int64_t>;

  struct DrawnSizes {
    Values batch;
    Values sizes;                      // One per symbol.
    const Param* broadcast = nullptr;  // It lacks its first dimension, and has 1 next.
  };

  /// Sizes that grow by about a quarter, so that a slow kernel can stop early.
  using Ladder = std::vector<DrawnSizes>;

  Drawer(const Subject& subject, const Fixed& fixed)
      : subject_(subject), op_(subject.op), fixed_(fixed), random_(subject.seed) {}

  /// Small calls: with odd sizes, with sizes of 1, with each size 0 in turn, with a ragged row, and
  /// with inputs that broadcast.
  std::vector<Stack> draw(const Kernel& kernel) {
    std::vector<DrawnSizes> plans{odd({2, 3}), odd({}),
                                  DrawnSizes{{1}, Values(op_.symbols.size(), 1)}};
    plans.push_back(odd({0}));
    for (size_t i = 0; i < op_.symbols.size(); ++i) {
      plans.push_back(odd({2}));
      plans.back().sizes[i] = 0;
    }
    if (const std::optional<DrawnSizes> plan = with_rows_of(kRaggedRow)) plans.push_back(*plan);
    for (const Param& param : op_.arguments) {
      if (!param.broadcasts) continue;
      plans.push_back(odd({3, 2, 37}));
      plans.back().broadcast = &param;
    }

    std::vector<Stack> calls;
    for (DrawnSizes& plan : plans) {
      const bool vary = calls.size() % 2 == 1;
      if (make_fit(kernel, plan, vary)) calls.push_back(draw(kernel, plan, vary, at::kCPU));
    }
    return calls;
  }

  /// It ends large enough that `parallel_for` uses several threads.
  Ladder large_tensors() {
    constexpr int64_t kElements = 100'000;
    constexpr size_t kMostSteps = 64;
    Ladder ladder{odd({3})};
    while (ladder.size() < kMostSteps && all_elements(settled(ladder.back())) < kElements) {
      DrawnSizes plan = ladder.back();
      for (size_t i = 0; i < plan.sizes.size(); ++i) {
        if (op_.symbols[i].argument == kNone) plan.sizes[i] = next_odd(plan.sizes[i]);
      }
      plan.batch[0] = next_odd(plan.batch[0]);
      if (all_elements(settled(plan)) == all_elements(ladder.back())) break;
      ladder.push_back(plan);
    }
    return ladder;
  }

  /// It ends with a row that threads share.
  Ladder long_rows() {
    constexpr int64_t kLongest = 70'001;
    Ladder ladder;
    for (int64_t length = kRaggedRow; length < kLongest;) {
      length = std::min(next_odd(length), kLongest);
      if (const std::optional<DrawnSizes> plan = with_rows_of(length)) ladder.push_back(*plan);
    }
    return ladder;
  }

  /// None if the op's conditions allow no such sizes. It does not change what is drawn later.
  std::optional<Stack> draw(const Kernel& kernel, DrawnSizes plan) const {
    Drawer copy = *this;
    if (!copy.make_fit(kernel, plan, /*vary=*/false)) return std::nullopt;
    return copy.draw(kernel, plan, /*vary=*/false, at::kCPU);
  }

 private:
  static constexpr int64_t kListLength = 3;
  static constexpr int64_t kLargestUnit = 64;  // That a size is rounded up to a multiple of.
  static constexpr int64_t kRaggedRow = 109;  // Several blocks of vector lanes, or turns of a warp.

  /// All sizes differ, so that a kernel cannot mix two up unnoticed. Those of tensors are larger
  /// than those of integer arguments, such as a window.
  DrawnSizes odd(Values batch) {
    Values primes{5, 7, 11, 13};
    std::rotate(primes.begin(), primes.begin() + static_cast<int>(random_() % 4), primes.end());
    Values sizes(op_.symbols.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      const bool is_argument = op_.symbols[i].argument != kNone;
      sizes[i] = is_argument ? 2 + static_cast<int64_t>(i % 2) : primes[i % primes.size()];
    }
    return {std::move(batch), sizes};
  }

  /// An odd size that is about a quarter larger.
  static int64_t next_odd(int64_t size) { return size * 5 / 8 * 2 + 3; }

  /// With one slice, and that length in the last dimension of the first tensor. None if other
  /// tensors would then be huge.
  std::optional<DrawnSizes> with_rows_of(int64_t length) {
    constexpr int64_t kMostRows = 16;
    const auto first = std::ranges::find_if(
        op_.arguments, [](const Param& param) { return !param.shape.dimensions.empty(); });
    if (first == op_.arguments.end()) return std::nullopt;
    const size_t symbol = first->shape.dimensions.back().symbol;
    if (symbol == kNone || op_.symbols[symbol].argument != kNone) return std::nullopt;
    DrawnSizes plan = odd({1});
    plan.sizes[symbol] = length;
    if (all_elements(settled(plan)) > kMostRows * length) return std::nullopt;
    return plan;
  }

  int64_t all_elements(const DrawnSizes& plan) const {
    int64_t count = 0;
    for (const std::vector<Param>* params : {&op_.arguments, &op_.results}) {
      for (const Param& param : *params) {
        const Values sizes = sizes_of(param, plan);
        if (param.type.holds_tensors()) count += element_count(sizes);
      }
    }
    return count;
  }

  /// Puts in the sizes that the user has fixed or that a formula gives.
  const DrawnSizes& settled(DrawnSizes& plan) const {
    for (size_t i = 0; i < plan.sizes.size(); ++i) {
      const auto given = fixed_.find(op_.symbols[i].name);
      if (given != fixed_.end() && given->second.isInt()) plan.sizes[i] = given->second.toInt();
      const size_t argument = op_.symbols[i].argument;
      if (argument != kNone && op_.arguments[argument].is_tensor_list())
        plan.sizes[i] = kListLength;
    }
    for (size_t i = 0; i < plan.sizes.size(); ++i) {
      Values stack;
      for (const Term& term : op_.symbols[i].formula) {
        int64_t value = term.symbol != kNone ? plan.sizes[term.symbol] : term.literal;
        if (term.operation != 0) {
          // The contract refuses a division by zero or with a remainder.
          const char operation = term.operation == kExactQuotient ? '/' : term.operation;
          const bool divides = operation == '/' || operation == '%';
          const int64_t right = divides && stack.back() == 0 ? 1 : stack.back();
          value = calculate(operation, stack[stack.size() - 2], right);
          stack.resize(stack.size() - 2);
        }
        stack.push_back(value);
      }
      if (!stack.empty()) plan.sizes[i] = std::max<int64_t>(stack[0], 0);
    }
    return plan;
  }

  static Values sizes_of(const Param& param, const DrawnSizes& plan) {
    Values sizes = param.shape.has_ellipsis ? plan.batch : Values();
    for (const Term& term : param.shape.dimensions) {
      sizes.push_back(term.symbol != kNone ? plan.sizes[term.symbol] : term.literal);
    }
    if (&param == plan.broadcast && !sizes.empty()) {
      if (sizes.size() > 1) sizes.erase(sizes.begin());
      sizes[0] = 1;
    }
    return sizes;
  }

  /// Conditions and exact quotients need related sizes, so this tries some near the plan's.
  bool make_fit(const Kernel& kernel, DrawnSizes& plan, bool vary) {
    constexpr int kTries = 300;
    const Values planned = plan.sizes;
    for (int tries = op_.symbols.has_rules() ? kTries : 1; tries > 0; --tries) {
      if (fits_contract(draw(kernel, settled(plan), vary, at::kMeta))) return true;
      for (size_t i = 0; i < planned.size(); ++i) {
        const auto step = static_cast<int64_t>(uint64_t{1} << random_() % 6);
        const int64_t other = planned[random_() % planned.size()];
        const int64_t unit = std::max<int64_t>(random_() % 2 == 0 ? step : other, 1);
        const int64_t multiple = (planned[i] + unit - 1) / unit * unit;
        plan.sizes[i] = random_() % 2 == 0 || unit > kLargestUnit ? planned[i] : multiple;
      }
    }
    return false;
  }

  bool fits_contract(const Stack& arguments) const {
    try {
      const PlannedResults planned(op_, arguments.data());
      for (const Param& result : op_.results)
        planned.plan().for_each_tensor(result, [&](Slot slot) { planned.sizes_of(slot); });
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  /// With `vary`, flags are flipped and optional tensors left out.
  Stack draw(const Kernel& kernel, const DrawnSizes& plan, bool vary, c10::Device device) {
    Stack arguments;
    for (const Param& param : op_.arguments) {
      const auto given = fixed_.find(param.name);
      if (given != fixed_.end() && !(param.type.holds_tensors() && given->second.isInt())) {
        arguments.push_back(given->second);
      } else if (!param.type.holds_tensors()) {
        arguments.push_back(scalar(arguments.size(), plan, vary));
      } else if (vary && param.type.is_optional() && !param.is_seed) {
        arguments.emplace_back();
      } else {
        arguments.push_back(tensors(kernel.dtype(param), param, plan, device));
      }
    }
    return subject_.converted(arguments, kernel);
  }

  /// On the meta device, it draws no values.
  IValue tensors(opwright_dtype dtype, const Param& param, const DrawnSizes& plan,
                 c10::Device device) {
    const auto one = [&](const Values& sizes) {
      return device.is_meta() ? new_tensor(sizes, at::kDouble, device) : tensor(dtype, sizes, plan);
    };
    Values sizes = sizes_of(param, plan);
    if (!param.is_tensor_list()) return one(sizes);
    // Unless another tensor fixes `...`, it differs from position to position.
    const bool may_differ = param.shape.has_ellipsis && !GivenSizes(op_, false).has_batch();
    Stack items;
    for (int64_t k = 0; k < kListLength; ++k) {
      items.emplace_back(one(sizes));
      if (may_differ) sizes.insert(sizes.begin(), k + 1);
    }
    return list_of(c10::TensorType::get(), std::move(items));
  }

  at::Tensor tensor(opwright_dtype dtype, const Values& sizes, const DrawnSizes& plan) {
    if (is_complex(dtype)) {
      const at::Tensor real = uniform(random_, sizes, -1, 1).to(at::kComplexDouble);
      return real.add(uniform(random_, sizes, -1, 1), /*alpha=*/c10::complex<double>(0, 1));
    }
    if (is_floating(dtype)) return uniform(random_, sizes, -1, 1);
    // Wide integers may be indices, so they stay below every size.
    int64_t end = plan.sizes.empty() ? 100 : std::max<int64_t>(std::ranges::min(plan.sizes), 1);
    if (dtype_info(dtype).bytes == 1) end = dtype == OPWRIGHT_BOOL ? 2 : largest(dtype) + 1;
    return uniform(random_, sizes, 0, static_cast<double>(end)).floor();
  }

  IValue scalar(size_t index, const DrawnSizes& plan, bool vary) const {
    const Param& param = op_.arguments[index];
    const size_t symbol = op_.symbols.find(param.name);
    if (symbol != kNone) return plan.sizes[symbol];
    if (param.type.is(OPWRIGHT_KIND_BOOLEAN)) return vary != param.name.starts_with("needs_");
    if (param.default_value) return subject_.self.default_of(index);
    if (param.type.is_optional()) return {};
    if (param.type.is(OPWRIGHT_KIND_INTEGER)) return 2;
    if (param.type.is(OPWRIGHT_KIND_REAL)) {
      // They rise from 0.75 towards 1, so that two can be the ends of a range.
      const auto is_drawn = [](const Param& each) {
        return each.type.is(OPWRIGHT_KIND_REAL) && !each.default_value;
      };
      const auto earlier = std::count_if(op_.arguments.data(), &param, is_drawn);
      return 1 - 0.25 / static_cast<double>(earlier + 1);
    }
    subject_.self.fail({"no value can be drawn for ", param.name, ". Give it with .with(\"",
                        param.name, "\", ...), or in Python in fixed"});
  }

  const Subject& subject_;
  const Op& op_;
  const Fixed& fixed_;
  std::mt19937_64 random_;
};

}  // namespace harness
OPWRIGHT_END_DETAIL
