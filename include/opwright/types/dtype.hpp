// The one table of element types. Each host maps from it by name.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/types/complex.hpp>
#include <opwright/types/float8.hpp>
#include <opwright/types/half.hpp>

OPWRIGHT_BEGIN_DETAIL

struct DType {
  enum class Kind : uint8_t { none, boolean, signed_integer, unsigned_integer, floating, complex };

  opwright_dtype code;
  std::string_view name;
  int64_t bytes;
  Kind kind;
};

inline constexpr std::array kDTypes{
    DType{OPWRIGHT_BOOL, "bool", 1, DType::Kind::boolean},
    DType{OPWRIGHT_INT8, "int8", 1, DType::Kind::signed_integer},
    DType{OPWRIGHT_INT16, "int16", 2, DType::Kind::signed_integer},
    DType{OPWRIGHT_INT32, "int32", 4, DType::Kind::signed_integer},
    DType{OPWRIGHT_INT64, "int64", 8, DType::Kind::signed_integer},
    DType{OPWRIGHT_UINT8, "uint8", 1, DType::Kind::unsigned_integer},
    DType{OPWRIGHT_UINT16, "uint16", 2, DType::Kind::unsigned_integer},
    DType{OPWRIGHT_UINT32, "uint32", 4, DType::Kind::unsigned_integer},
    DType{OPWRIGHT_UINT64, "uint64", 8, DType::Kind::unsigned_integer},
    DType{OPWRIGHT_FLOAT16, "float16", 2, DType::Kind::floating},
    DType{OPWRIGHT_BFLOAT16, "bfloat16", 2, DType::Kind::floating},
    DType{OPWRIGHT_FLOAT32, "float32", 4, DType::Kind::floating},
    DType{OPWRIGHT_FLOAT64, "float64", 8, DType::Kind::floating},
    DType{OPWRIGHT_FLOAT8_E4M3FN, "float8_e4m3fn", 1, DType::Kind::floating},
    DType{OPWRIGHT_FLOAT8_E5M2, "float8_e5m2", 1, DType::Kind::floating},
    DType{OPWRIGHT_COMPLEX64, "complex64", 8, DType::Kind::complex},
    DType{OPWRIGHT_COMPLEX128, "complex128", 16, DType::Kind::complex},
};

inline constexpr DType kNoDType{OPWRIGHT_NO_DTYPE, "none", 0, DType::Kind::none};

/// The rows by their codes, which have no gaps.
inline constexpr auto kDTypesByCode = [] {
  std::array<DType, kDTypes.size() + 1> rows{kNoDType};
  for (const DType& row : kDTypes) rows[row.code] = row;
  return rows;
}();

/// kNoDType for a code that this release does not know.
constexpr const DType& dtype_info(uint32_t code) {
  return code < kDTypesByCode.size() ? kDTypesByCode[code] : kNoDType;
}

/// OPWRIGHT_NO_DTYPE if no view can have it.
constexpr opwright_dtype dtype_called(std::string_view name) {
  for (const DType& row : kDTypes) {
    if (row.name == name) return row.code;
  }
  return OPWRIGHT_NO_DTYPE;
}

constexpr bool is_floating(opwright_dtype dtype) {
  return dtype_info(dtype).kind == DType::Kind::floating;
}

constexpr bool is_complex(opwright_dtype dtype) {
  return dtype_info(dtype).kind == DType::Kind::complex;
}

/// The largest value of an integer type that a schema's 64 bits can carry.
constexpr int64_t largest(opwright_dtype dtype) {
  const DType& row = dtype_info(dtype);
  const bool has_sign = row.kind == DType::Kind::signed_integer || row.bytes == sizeof(int64_t);
  const auto bits = static_cast<unsigned>(8 * row.bytes - (has_sign ? 1 : 0));
  return static_cast<int64_t>((uint64_t{1} << bits) - 1);
}

constexpr int64_t smallest(opwright_dtype dtype) {
  return dtype_info(dtype).kind == DType::Kind::signed_integer ? -largest(dtype) - 1 : 0;
}

/// A host's own codes for the dtypes that it has.
template <class Code>
class DTypeMap {
 public:
  struct Line {
    std::string_view name;
    Code code;
  };

  /// `none` stands for a dtype that has no line.
  consteval DTypeMap(Code none, std::initializer_list<Line> lines) {
    codes_.fill(none);
    for (const auto& [name, code] : lines) {
      if (dtype_called(name) == OPWRIGHT_NO_DTYPE) throw Error("no dtype has this name");
      codes_[dtype_called(name)] = code;
    }
  }

  constexpr Code to_host(opwright_dtype dtype) const { return codes_[dtype]; }

  constexpr bool has(opwright_dtype dtype) const {
    return !(codes_[dtype] == codes_[OPWRIGHT_NO_DTYPE]);
  }

  /// OPWRIGHT_NO_DTYPE if no view can have it.
  constexpr opwright_dtype from_host(Code code) const {
    for (size_t dtype = 0; dtype < codes_.size(); ++dtype) {
      if (codes_[dtype] == code) return static_cast<opwright_dtype>(dtype);
    }
    return OPWRIGHT_NO_DTYPE;
  }

 private:
  std::array<Code, kDTypesByCode.size()> codes_{};
};

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= sizeof(int64_t);

consteval opwright_dtype integer_dtype(bool has_sign, int64_t bytes) {
  const auto kind = has_sign ? DType::Kind::signed_integer : DType::Kind::unsigned_integer;
  for (const DType& row : kDTypes) {
    if (row.kind == kind && row.bytes == bytes) return row.code;
  }
  return OPWRIGHT_NO_DTYPE;
}

/// The dtype of a C++ type, or OPWRIGHT_NO_DTYPE.
template <class T>
inline constexpr opwright_dtype kDType = OPWRIGHT_NO_DTYPE;
template <Integer T>
inline constexpr opwright_dtype kDType<T> = integer_dtype(std::is_signed_v<T>, sizeof(T));
template <>
inline constexpr opwright_dtype kDType<bool> = OPWRIGHT_BOOL;
template <>
inline constexpr opwright_dtype kDType<float16> = OPWRIGHT_FLOAT16;
template <>
inline constexpr opwright_dtype kDType<bfloat16> = OPWRIGHT_BFLOAT16;
template <>
inline constexpr opwright_dtype kDType<float> = OPWRIGHT_FLOAT32;
template <>
inline constexpr opwright_dtype kDType<double> = OPWRIGHT_FLOAT64;
template <>
inline constexpr opwright_dtype kDType<float8_e4m3fn> = OPWRIGHT_FLOAT8_E4M3FN;
template <>
inline constexpr opwright_dtype kDType<float8_e5m2> = OPWRIGHT_FLOAT8_E5M2;
template <>
inline constexpr opwright_dtype kDType<complex<float>> = OPWRIGHT_COMPLEX64;
template <>
inline constexpr opwright_dtype kDType<complex<double>> = OPWRIGHT_COMPLEX128;

/// A struct, since nvcc may write an alias out in other kernels, and then gets its conditions
/// wrong.
template <class T>
struct Accumulated {
  static constexpr bool kFitsInt64 =
      std::is_integral_v<T> && !(std::is_unsigned_v<T> && sizeof(T) == 8);
  using Type = std::conditional_t<NarrowFloat<std::remove_cv_t<T>>, float,
                                  std::conditional_t<kFitsInt64, int64_t, T>>;
};

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE

/// The type to sum values of `T` in: float for narrower floats, int64_t for narrower integers, else
/// `T`.
template <class T>
using acc_t = typename detail::Accumulated<T>::Type;

OPWRIGHT_END_NAMESPACE

OPWRIGHT_BEGIN_DETAIL

/// The type for a running sum of any number of `acc_t<T>`, which a float would lose terms of.
template <class T>
using LongSum = std::conditional_t<is_complex(kDType<T>), complex<double>,
                                   std::conditional_t<is_floating(kDType<T>), double, acc_t<T>>>;

OPWRIGHT_END_DETAIL
