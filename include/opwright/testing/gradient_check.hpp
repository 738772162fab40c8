// Checks the backward and the jvp against finite differences.
#pragma once

#include <ATen/ops/zeros_like.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <opwright/call/derivative.hpp>
#include <opwright/hosts/torch/autograd/forward_mode.hpp>
#include <opwright/testing/draw.hpp>
#include <opwright/testing/guarded_call.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// Differentiates a random weighted sum of the op's results.
class GradientCheck {
 public:
  GradientCheck(const Subject& subject, const Stack& given)
      : subject_(subject), arguments_(separable(subject, given)), random_(subject.seed) {
    const bool chooses = !subject.op.portable() && std::ranges::any_of(given, requires_grad);
    for (const size_t i : subject.self.tensors) {
      const Param& param = subject.op.arguments[i];
      if (!chooses || requires_grad(given[i]))
        add_outputs(inputs_, param, param.name, arguments_[i]);
    }
    const auto is_complex = [](const Output& output) { return output.tensor.is_complex(); };
    if (std::ranges::any_of(inputs_, is_complex) ||
        std::ranges::any_of(subject.run(arguments_), is_complex)) {
      throw Skip{"finite differences here are real. Use torch.autograd.gradcheck"};
    }
    std::erase_if(inputs_, [](const Output& input) { return !is_differentiable(input); });
    for (const Output& input : inputs_) {
      if (!is_dense(input.tensor)) throw Skip{"finite differences need dense tensors"};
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

  /// For a backward that opwright does not know. Autograd shows which results have no gradient.
  void ignore_constant_results() {
    const at::AutoGradMode recording(true);
    for (const Output& input : inputs_) input.tensor.requires_grad_(true);
    const std::vector<at::Tensor> all = results(arguments_);
    for (const Output& input : inputs_) input.tensor.requires_grad_(false);
    if (std::ranges::none_of(all, [](const at::Tensor& result) { return result.requires_grad(); }))
      return;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!all[i].requires_grad()) weights_[i].zero_();
    }
  }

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
      compare(input, "the jvp for ", [&](int64_t element) {
        double slope = 0;
        subject_.in_forward_mode([&] { slope = slope_by_jvp(input, element); });
        return slope;
      });
    }
  }

 private:
  static constexpr int64_t kMostElements = 48;

  static bool is_differentiable(const Output& output) {
    return output.param->differentiable && output.param->type.kind == OPWRIGHT_KIND_TENSOR &&
           output.tensor.is_floating_point();
  }

  static bool requires_grad(const IValue& value) {
    return std::ranges::any_of(TensorsIn(value), [](const at::Tensor& tensor) {
      return tensor.defined() && tensor.requires_grad();
    });
  }

  /// Precise copies, in which each element can change alone.
  static Stack separable(const Subject& subject, const Stack& given) {
    bool any_overlaps = false;
    Stack arguments = subject.mapped(
        widest_accepted(subject, given), [&](const Param& param, const at::Tensor& tensor) {
          const bool overlaps = is_dense(tensor) && tensor.is_floating_point() &&
                                overlaps_itself(describe(param, tensor));
          any_overlaps = any_overlaps || overlaps;
          return overlaps ? contiguous_copy(tensor) : replica(tensor);
        });
    if (any_overlaps && refusal(subject, arguments)) {
      throw Skip{"finite differences need inputs whose elements share no memory"};
    }
    return arguments;
  }

  std::vector<at::Tensor> results(const Stack& arguments) const {
    std::vector<at::Tensor> tensors;
    // Each call starts from the same state.
    const Stack fresh =
        subject_.mapped(arguments, [](const Param& param, const at::Tensor& tensor) {
          return param.mutated ? tensor.clone() : tensor;
        });
    for (const Output& output : subject_.call_public(fresh)) {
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

  double sum() const {
    double total = 0;
    const std::vector<at::Tensor> all = results(arguments_);
    for (size_t i = 0; i < all.size(); ++i) total += weighted(all[i], i);
    return total;
  }

  /// NaN if the step leaves the values that the op takes.
  double sum_with(const Output& input, int64_t element, double step) const {
    const at::Tensor cell = element_at(input.tensor, element);
    const at::Tensor original = cell.clone();
    const auto restore = c10::make_scope_exit([&] { cell.copy_(original); });
    cell.fill_(original.item<double>() + step);
    try {
      return sum();
    } catch (const std::exception&) {
      if (!refusal(subject_, arguments_)) throw;
      return std::numeric_limits<double>::quiet_NaN();
    }
  }

  double slope_by_jvp(const Output& input, int64_t element) const {
    const at::Tensor tangent = at::zeros_like(input.tensor);
    element_at(tangent, element).fill_(1);
    const std::vector<at::Tensor> all =
        results(subject_.mapped(arguments_, [&](const Param&, const at::Tensor& tensor) {
          if (!tensor.is_same(input.tensor)) return tensor;
          return with_tangent(replica(tensor), tangent);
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
    const double middle = sum();
    if (count > 0 && !std::isfinite(middle)) {
      throw Skip{"a result is not finite. Give inputs for which all are"};
    }
    for (const int64_t element : elements) {
      const double above = sum_with(input, element, step);
      const double below = sum_with(input, element, -step);
      const double slope = (above - below) / (2 * step);
      const double value = claimed(element);
      // The two sides differ at a kink, where any slope between theirs is right.
      const double kink = std::abs(above + below - 2 * middle) / (2 * step);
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

/// Whether a backward was registered without opwright, as from Python.
inline bool has_other_backward(const Subject& subject) {
  using Key = c10::DispatchKey;
  const Op& op = subject.op;
  if (subject.backward_is_placeholder || op.has_derivative()) return false;
  if (op.as_is && !op.is_derivative) {
    return subject.has_kernel_for_any({Key::Autograd, Key::AutogradCPU, Key::AutogradCUDA});
  }
  // The host has taken the key of each back end, and passes calls on to this one.
  return !subject.self.wrapped &&
         subject.self.inner.handle().hasKernelForDispatchKey(Key::Autograd);
}

inline void check_gradient(const Subject& subject, const Stack& arguments) {
  const Op& op = subject.op;
  if (op.has_derivative()) {
    GradientCheck check(subject, arguments);
    if (op.backward.exists()) check.check_backward();
    if (op.jvp.exists()) check.check_jvp();
    return;
  }
  if (op.mutates()) throw Skip{"the op mutates"};
  const bool has_backward = op.mode == Op::Mode::composite || has_other_backward(subject);
  const bool raises = !op.as_is || op.is_derivative || subject.backward_is_placeholder;
  if (!has_backward && raises) throw Skip{"the op has no backward"};
  GradientCheck check(subject, arguments);
  if (!check.has_anything_to_check()) return;
  if (!has_backward)
    throw Fault{"it has no backward, so autograd drops the gradient with only a warning"};
  check.ignore_constant_results();
  check.check_backward();
}

}  // namespace harness
OPWRIGHT_END_DETAIL
