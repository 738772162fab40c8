// Complex numbers for both devices. std::complex does not work in device code.
#pragma once

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// The element type of complex64 tensors with float, and of complex128 ones with double. A real
/// number converts to it.
template <class Real>
class OPWRIGHT_VISIBLE complex {  // NOLINT(readability-identifier-naming): as in the standard.
 public:
  using value_type = Real;  ///< The type of each part.

  complex() = default;

  /// From its parts.
  // NOLINTNEXTLINE(google-explicit-constructor): kernels use it like any other number.
  constexpr OPWRIGHT_HD complex(Real real, Real imag = 0) : real_(real), imag_(imag) {}

  /// From another precision.
  template <class Other>
  constexpr OPWRIGHT_HD explicit complex(complex<Other> other)
      : real_(static_cast<Real>(other.real())), imag_(static_cast<Real>(other.imag())) {}

  /// The real part.
  constexpr OPWRIGHT_HD Real real() const { return real_; }

  /// The imaginary part.
  constexpr OPWRIGHT_HD Real imag() const { return imag_; }

  friend constexpr OPWRIGHT_HD bool operator==(complex a, complex b) {
    return a.real_ == b.real_ && a.imag_ == b.imag_;
  }
  friend constexpr OPWRIGHT_HD complex operator-(complex a) { return {-a.real_, -a.imag_}; }
  friend constexpr OPWRIGHT_HD complex operator+(complex a, complex b) {
    return {a.real_ + b.real_, a.imag_ + b.imag_};
  }
  friend constexpr OPWRIGHT_HD complex operator-(complex a, complex b) { return a + -b; }
  friend constexpr OPWRIGHT_HD complex operator*(complex a, complex b) {
    return {a.real_ * b.real_ - a.imag_ * b.imag_, a.real_ * b.imag_ + a.imag_ * b.real_};
  }
  friend constexpr OPWRIGHT_HD complex operator*(complex a, Real b) {
    return {a.real_ * b, a.imag_ * b};
  }
  friend constexpr OPWRIGHT_HD complex operator*(Real a, complex b) { return b * a; }
  friend constexpr OPWRIGHT_HD complex operator/(complex a, Real b) {
    return {a.real_ / b, a.imag_ / b};
  }
  friend constexpr OPWRIGHT_HD complex operator/(complex a, complex b) {
    // Scaled, because the square of a large or small divisor is out of range.
    const Real across = b.real_ < 0 ? -b.real_ : b.real_;
    const Real up = b.imag_ < 0 ? -b.imag_ : b.imag_;
    const Real scale = across < up ? up : across;
    if (scale == 0) return a / scale;
    const complex mirrored(b.real_ / scale, -b.imag_ / scale);
    return a / scale * mirrored /
           (mirrored.real_ * mirrored.real_ + mirrored.imag_ * mirrored.imag_);
  }

  constexpr OPWRIGHT_HD complex& operator+=(complex other) { return *this = *this + other; }
  constexpr OPWRIGHT_HD complex& operator-=(complex other) { return *this = *this - other; }
  constexpr OPWRIGHT_HD complex& operator*=(complex other) { return *this = *this * other; }
  constexpr OPWRIGHT_HD complex& operator/=(complex other) { return *this = *this / other; }

 private:
  Real real_;
  Real imag_;
};

/// The complex conjugate.
template <class Real>
constexpr OPWRIGHT_HD complex<Real> conj(complex<Real> z) {
  return {z.real(), -z.imag()};
}

/// The square of the absolute value.
template <class Real>
constexpr OPWRIGHT_HD Real norm(complex<Real> z) {
  return z.real() * z.real() + z.imag() * z.imag();
}

OPWRIGHT_END_NAMESPACE
