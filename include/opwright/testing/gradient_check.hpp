// Checks the backward and the jvp against finite differences.
#pragma once

#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <opwright/call/derivative.hpp>
#include <opwright/hosts/torch/autograd/forward_mode.hpp>
#include <opwright/testing/draw.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Differentiates a random weighted sum of the op's results.
class GradientCheck {
 public:
  GradientCheck(const Subject& subject, const Stack& given)
      : subject_(subject),
        arguments_(subject.copied(subject.widened(given))),
        random_(subject.seed) {
    for (const size_t i : subject.self.tensors) {
      const Param& param = subject.op.arguments[i];
      add_outputs(inputs_, param, param.name, arguments_[i]);
    }
    const auto is_complex = [](const Output& output) { return output.tensor.is_complex(); };
    if (std::ranges::any_of(inputs_, is_complex) ||
        std::ranges::any_of(subject.call(arguments_), is_complex)) {
      throw Skip{"finite differences here are real. Use torch.autograd.gradcheck"};
    }
    std::erase_if(inputs_, [](const Output& input) { return !is_differentiable(input); });
    for (const Output& input : inputs_) {
      if (input.tensor.itemsize() < 4) throw Skip{"finite differences need float32 or float64"};
      precise_ = precise_ && input.tensor.scalar_type() == at::kDouble;
    }
    for (const at::Tensor& result : results(arguments_)) {
      if (subject.op.portable() && result.itemsize() == 1) {
        throw Skip{"finite differences need a result that is finer than float8"};
      }
      const at::Tensor weight = uniform(random_, result.sizes(), 0.5, 1.5).to(result.scalar_type());
      weights_.push_back(copy_to(weight, result.device()));
    }
  }

  bool has_anything_to_check() const { return !inputs_.empty() && !weights_.empty(); }

  void check_backward() {
    const Op& op = subject_.op;
    for (const Output& input : inputs_) {
      if (op.backward.exists() && !op.backward.gives(input.param - op.arguments.data())) {
        throw Fault{concat({op.backward.name, " gives no grad_", input.param->name})};
      }
      const at::AutoGradMode recording(true);
      input.tensor.requires_grad_(true);
      std::vector<at::Tensor> outputs;
      std::vector<at::Tensor> weights;
      const std::vector<at::Tensor> all = results(arguments_);
      for (size_t i = 0; i < all.size(); ++i) {
        if (!all[i].requires_grad()) continue;
        outputs.push_back(all[i]);
        weights.push_back(weights_[i]);
      }
      at::Tensor gradient;
      if (!outputs.empty()) {
        gradient = torch::autograd::grad(outputs, {input.tensor}, weights, std::nullopt,
                                         /*create_graph=*/false, /*allow_unused=*/true)[0];
      }
      input.tensor.requires_grad_(false);
      const std::vector<double> values =
          elements_of<double>(gradient.defined() ? gradient : at::zeros_like(input.tensor));
      compare(input, "the gradient of ", [&](int64_t element) { return values[element]; });
    }
  }

  void check_jvp() {
    for (const Output& input : inputs_) {
      compare(input, "the jvp for ", [&](int64_t element) { return slope_by_jvp(input, element); });
    }
  }

 private:
  static constexpr int64_t kMostElements = 48;

  static bool is_differentiable(const Output& output) {
    return output.param->differentiable && !output.param->hidden &&
           output.param->type.holds_tensors() && output.tensor.is_floating_point();
  }

  std::vector<at::Tensor> results(const Stack& arguments) const {
    std::vector<at::Tensor> tensors;
    // Each call starts from the same state.
    const Stack fresh =
        subject_.mapped(arguments, [](const Param& param, const at::Tensor& tensor) {
          return param.mutated ? tensor.clone() : tensor;
        });
    for (const Output& output : subject_.call(fresh)) {
      if (is_differentiable(output)) tensors.push_back(output.tensor);
    }
    return tensors;
  }

  double weighted(const at::Tensor& tensor, size_t result) const {
    const std::vector<double> values = elements_of<double>(tensor);
    const std::vector<double> weights = elements_of<double>(weights_[result]);
    if (values.size() != weights.size()) throw Skip{"the sizes of the results depend on the data"};
    return std::inner_product(values.begin(), values.end(), weights.begin(), 0.0);
  }

  double sum_with(const Output& input, int64_t element, double step) const {
    const at::Tensor cell = input.tensor.view(-1).select(0, element);
    const at::Tensor original = cell.clone();
    cell.add_(step);
    double sum = 0;
    const std::vector<at::Tensor> all = results(arguments_);
    for (size_t i = 0; i < all.size(); ++i) sum += weighted(all[i], i);
    cell.copy_(original);
    return sum;
  }

  double slope_by_jvp(const Output& input, int64_t element) const {
    const ForwardLevel level;
    const at::Tensor tangent = at::zeros_like(input.tensor);
    tangent.view(-1).select(0, element).fill_(1);
    const std::vector<at::Tensor> all =
        results(subject_.mapped(arguments_, [&](const Param&, const at::Tensor& tensor) {
          if (!tensor.is_same(input.tensor)) return tensor;
          return level.dual(tensor.clone(), tangent);
        }));
    double slope = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      if (has_tangent(all[i])) slope += weighted(tangent_of(all[i]), i);
    }
    return slope;
  }

  /// Tries every element of a small input, and of a larger one the ends and a sample.
  void compare(const Output& input, const char* what, c10::function_ref<double(int64_t)> claimed) {
    const int64_t count = input.tensor.numel();
    std::vector<int64_t> elements(std::min(count, kMostElements));
    std::iota(elements.begin(), elements.end(), 0);
    if (count > kMostElements) {
      std::generate(elements.begin() + 1, elements.end(), [&] { return random_() % count; });
      elements.back() = count - 1;
      std::ranges::sort(elements);
    }
    const double step = precise_ ? 1e-6 : 1e-2;
    const double tolerance = precise_ ? 1e-4 : 3e-2;
    if (count > 0 && !std::isfinite(sum_with(input, 0, 0))) {
      throw Skip{"a result is not finite. Give inputs for which all are"};
    }
    for (const int64_t element : elements) {
      const double above = sum_with(input, element, step);
      const double below = sum_with(input, element, -step);
      const double slope = (above - below) / (2 * step);
      const double value = claimed(element);
      // The two sides differ at a kink, where any slope between theirs is right.
      const double kink = std::abs(above + below - 2 * sum_with(input, element, 0)) / (2 * step);
      if (!std::isfinite(slope)) continue;
      if (std::abs(value - slope) <= tolerance * (std::abs(slope) + 0.1) + kink) continue;
      throw Fault{
          concat({what, element_name(input.name, input.tensor.sizes(), element), " is ",
                  number_text(value), ", but finite differences give ", number_text(slope)})};
    }
  }

  const Subject& subject_;
  Stack arguments_;
  Outcome inputs_;
  std::vector<at::Tensor> weights_;
  std::mt19937_64 random_;
  bool precise_ = true;
};

inline void check_foreign_gradient(const Subject& subject, const Stack& arguments) {
  using Key = c10::DispatchKey;
  if (subject.op.mutates()) throw Skip{"the op mutates"};
  GradientCheck check(subject, arguments);
  if (!check.has_anything_to_check()) return;
  if (!has_kernel_for_any(subject.self, {Key::Autograd, Key::AutogradCPU, Key::AutogradCUDA,
                                         Key::CompositeImplicitAutograd})) {
    throw Fault{"it has no backward, so autograd drops the gradient with only a warning"};
  }
  check.check_backward();
}

inline void check_gradient(const Subject& subject, const Stack& arguments) {
  if (subject.is_foreign) return check_foreign_gradient(subject, arguments);
  const Op& op = subject.op;
  const bool composite = op.mode == Op::Mode::composite && !op.mutates();
  if (!op.backward.exists() && !op.jvp.exists() && !composite) throw Skip{"the op has no backward"};
  GradientCheck check(subject, arguments);
  if (op.backward.exists() || composite) check.check_backward();
  if (op.jvp.exists()) check.check_jvp();
}

}  // namespace harness
OPWRIGHT_END_DETAIL
