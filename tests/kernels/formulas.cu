// Elementwise ops for the tests of every host, of the emulator and of nvcc.
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

namespace ow = opwright;

OPWRIGHT_ELEMENTWISE(affine, (auto x, auto scale, const auto& shift, double alpha = 1.0)) {
  return alpha * x * scale + shift;
}

OPWRIGHT_ELEMENTWISE(multiply, (auto x, auto y)) { return x * y; }

OPWRIGHT_ELEMENTWISE(softplus, (auto x, double beta = 1.0)) {
  return ow::where(beta * x > 20, x, ow::log1p(ow::exp(beta * x)) / beta);
}

OPWRIGHT_ELEMENTWISE(smooth, (auto x)) {
  return ow::exp2(x) + ow::expm1(x) * ow::tanh(x) - ow::erf(x) / ow::sigmoid(-x);
}

OPWRIGHT_ELEMENTWISE(waves, (auto x)) {
  return ow::sin(x) * 2 + ow::cos(x) + ow::log(x) * ow::rsqrt(x);
}

OPWRIGHT_ELEMENTWISE(angles, (auto x, auto y)) {
  return ow::atan2(y, x) + 2 * ow::atan(x) + ow::tan(ow::erfc(y) / 2) + ow::log2(1 + x * x);
}

OPWRIGHT_ELEMENTWISE(stairs, (auto x, auto y)) {
  const auto steps = ow::floor(x) + 2 * ow::ceil(x) + 4 * ow::round(x) + 8 * ow::trunc(x);
  return steps * ow::sign(y) + ow::clamp(x, y, 3) + ow::clamp(y, 0, 2) + x * ow::detach(y);
}

OPWRIGHT_ELEMENTWISE(power, (auto x, auto y)) { return ow::pow(x, y); }

OPWRIGHT_ELEMENTWISE(kinks, (auto x, auto y)) {
  return ow::max(x, y) + 3 * ow::min(y, 0) + 7 * ow::abs(x) + ow::pow(y, 2);
}

// Each term would give a NaN gradient somewhere, if a slope that is not there counted as 0.
OPWRIGHT_ELEMENTWISE(roots, (auto x, auto y)) {
  return ow::where(x > 0, ow::sqrt(x), 0) + ow::sqrt(ow::max(x - 1, 0)) + y;
}

OPWRIGHT_ELEMENTWISE(root_plus, (auto x, auto y)) { return ow::sqrt(x) + y; }

// Plain C++: branches, loops and assignments.
OPWRIGHT_ELEMENTWISE(series, (int64_t terms, auto x, std::optional<double> cap = std::nullopt)) {
  if (terms == 0) return 0;
  auto total = x;
  for (int64_t k = 1; k < terms; ++k) total = total * x + x;
  total *= T(2);
  return cap && total > *cap ? *cap : total;
}

OPWRIGHT_ELEMENTWISE(cancels, (auto x, double big)) { return (x + big) - big; }

OPWRIGHT_ELEMENTWISE(sign, (auto x)) { return ow::where(x < 0, -1, 1); }
OPWRIGHT_ELEMENTWISE(straight_through, (auto grad_out, auto x)) {
  return ow::where(ow::abs(x) < 1, grad_out, 0);
}

OPWRIGHT_ELEMENTWISE(cube, (auto x)) { return ow::pow(x, 3); }
OPWRIGHT_ELEMENTWISE(cube_backward, (auto grad_out, auto x)) { return 3 * x * x * grad_out; }

OPWRIGHT_ELEMENTWISE(masked, (auto a, auto b)) { return a * b; }

OPWRIGHT_ELEMENTWISE(gated, (auto x, auto gate)) { return x * gate; }
OPWRIGHT_ELEMENTWISE(gated_backward, (auto grad_out, auto gate)) { return 2 * grad_out * gate; }

OPWRIGHT_ELEMENTWISE(spread, (auto a, auto b)) {
  return ow::where(a < b, ow::max(a, b) - ow::min(a, b), ow::abs(a));
}

OPWRIGHT_LIBRARY(formula, m) {
  m.def(spread).dtypes<uint64_t>();
  m.def(affine).dtypes<float, double, ow::float16, ow::bfloat16>();
  m.def(multiply).dtypes<float, ow::bfloat16, int32_t>();
  m.def(softplus).dtypes<float, double>();
  m.def(smooth).dtypes<float>();
  m.def(waves).dtypes<float>();
  m.def(angles).dtypes<float>();
  m.def(stairs).dtypes<float>();
  m.def(power).dtypes<float>();
  m.def(kinks).dtypes<float>();
  m.def(roots).dtypes<float>();
  m.def(root_plus).dtypes<float>();
  m.def(series).dtypes<double>();
  m.def(cancels).dtypes<float, ow::bfloat16>();
  m.def(sign).dtypes<float>().backward(straight_through);
  m.def(gated).dtypes<float>().non_differentiable("gate").backward(gated_backward);
  m.def(cube).backward(cube_backward).dtypes<double>();
  m.def(masked, ow::arg("x"), ow::arg("mask"))
      .name("renamed")
      .non_differentiable("mask")
      .dtypes<float>();
}
