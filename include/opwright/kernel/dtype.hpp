// Element types.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <opwright/base/abi.h>
#include <opwright/kernel/half.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class T>
inline constexpr opwright_dtype kDType = OPWRIGHT_NO_DTYPE;
template <Integer T>
inline constexpr opwright_dtype kDType<T> = kIntegerDType<T>;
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

struct DTypeInfo {
  const char* name;
  size_t bytes;
};

/// Indexed by opwright_dtype.
inline constexpr std::array<DTypeInfo, OPWRIGHT_FLOAT64 + 1> kDTypes{{
    {"none", 0},
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

constexpr bool is_floating(opwright_dtype dtype) { return dtype >= OPWRIGHT_FLOAT16; }

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

}  // namespace detail

/// The type to sum values of `T` in: float for the 16-bit floats, int64_t for integers, else `T`.
template <class T>
using acc_t = std::conditional_t<detail::kIsHalf<T>, float,
                                 std::conditional_t<std::is_integral_v<T>, int64_t, T>>;

OPWRIGHT_END_NAMESPACE
