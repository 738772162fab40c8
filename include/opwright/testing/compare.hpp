// Finds the first element in which two outcomes of a call differ.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <opwright/hosts/torch/run/backend.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace harness {

/// A result or a mutated argument.
struct Output {
  std::string name;
  const Param* param;
  at::Tensor tensor;
};

using Outcome = std::vector<Output>;

/// An element is right if it is within `relative` times its expected size, plus `absolute` times
/// the root mean square of the expected tensor. The second part allows for cancellation in sums.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

inline Tolerance default_tolerance(at::ScalarType dtype) {
  switch (c10::toRealValueType(dtype)) {
    case at::kDouble: return {1e-10, 1e-10};
    case at::kFloat: return {1e-4, 1e-4};
    case at::kHalf: return {5e-3, 5e-3};
    case at::kFloat8_e4m3fn:
    case at::kFloat8_e5m2: return {0.25, 4e-2};  // Another rounding may give the next number.
    default: return c10::isFloatingType(dtype) ? Tolerance{4e-2, 4e-2} : Tolerance{};
  }
}

/// Dense, and on the CPU.
inline at::Tensor values_of(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return values_of(tensor.dequantize());
  if (tensor.is_nested()) return values_of(tensor.to_padded_tensor(0));
  if (!is_plain(tensor)) return values_of(tensor.to_dense());
  return tensor.is_cpu() ? tensor.detach() : copy_to(tensor.detach(), at::kCPU);
}

/// The elements in row-major order.
template <class T>
std::vector<T> elements_of(const at::Tensor& tensor) {
  const at::Tensor flat =
      values_of(tensor).to(c10::CppTypeToScalarType<T>()).resolve_conj().resolve_neg().contiguous();
  const T* first = flat.const_data_ptr<T>();
  return {first, first + flat.numel()};
}

/// With the elements of each real tensor in ascending order.
inline Outcome sorted(Outcome outcome) {
  for (Output& output : outcome) {
    const at::Tensor values = values_of(output.tensor).flatten();
    if (values.is_complex()) continue;
    const at::Tensor wide = values.to(values.is_floating_point() ? at::kDouble : at::kLong);
    output.tensor = std::get<0>(wide.sort()).to(values.scalar_type());
  }
  return outcome;
}

/// As in `x[2, 0]`.
inline std::string element_name(const std::string& name, c10::IntArrayRef sizes, int64_t flat) {
  std::vector<int64_t> index(sizes.size());
  for (size_t d = sizes.size(); d-- > 0; flat /= sizes[d]) index[d] = flat % sizes[d];
  return name + sizes_text(index);
}

inline std::string number_text(int64_t value) { return concat({value}); }
inline std::string number_text(double value) {
  return real_text(static_cast<float>(value), std::chars_format::general);
}
inline std::string number_text(c10::complex<double> value) {
  return concat({"(", number_text(value.real()), ", ", number_text(value.imag()), ")"});
}

/// Says which element is the first that `agree` rejects, or nothing.
template <class T, class Agree>
std::string first_difference(const Output& got, const std::vector<T>& expected, Agree agree) {
  const std::vector<T> values = elements_of<T>(got.tensor);
  const auto [found, wanted] = std::mismatch(values.begin(), values.end(), expected.begin(), agree);
  if (found == values.end()) return {};
  return concat({element_name(got.name, got.tensor.sizes(), found - values.begin()), " is ",
                 number_text(*found), ", expected ", number_text(*wanted)});
}

template <class T>
std::string inexact_difference(const Output& got, const at::Tensor& expected, Tolerance tolerance) {
  const std::vector<T> wanted = elements_of<T>(expected);
  double squares = 0;
  for (const T value : wanted) {
    if (std::isfinite(std::abs(value))) squares += std::abs(value) * std::abs(value);
  }
  // A sum that cancels to zero keeps its rounding errors.
  const double scale = squares > 0 ? std::sqrt(squares / static_cast<double>(wanted.size())) : 1;
  const double floor = tolerance.absolute * scale;
  return first_difference(got, wanted, [&](T a, T b) {
    if (std::isnan(std::abs(b))) return std::isnan(std::abs(a));
    return a == b || (std::isfinite(std::abs(b)) &&
                      std::abs(a - b) <= tolerance.relative * std::abs(b) + floor);
  });
}

inline std::string difference(const Output& got, const at::Tensor& expected, Tolerance tolerance) {
  if (!got.tensor.sizes().equals(expected.sizes())) {
    return concat({got.name, " has the sizes ", sizes_text(got.tensor.sizes()), ", expected ",
                   sizes_text(expected.sizes())});
  }
  if (got.tensor.is_complex()) {
    return inexact_difference<c10::complex<double>>(got, expected, tolerance);
  }
  if (got.tensor.is_floating_point()) {
    // A value beyond the range of the narrower type is rightly infinite.
    return inexact_difference<double>(got, expected.to(got.tensor.scalar_type()), tolerance);
  }
  return first_difference(got, elements_of<int64_t>(expected), std::equal_to<>());
}

/// How `got` differs from `expected`, or nothing.
inline std::string difference(const Outcome& got, const Outcome& expected,
                              std::optional<Tolerance> tolerance) {
  if (got.size() != expected.size()) {
    return concat({"there are ", got.size(), " tensors, expected ", expected.size()});
  }
  for (size_t i = 0; i < got.size(); ++i) {
    const Output dense{got[i].name, got[i].param, values_of(got[i].tensor)};
    std::string text =
        difference(dense, values_of(expected[i].tensor),
                   tolerance.value_or(default_tolerance(dense.tensor.scalar_type())));
    if (!text.empty()) return text;
  }
  return {};
}

}  // namespace harness
OPWRIGHT_END_DETAIL
