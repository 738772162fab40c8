// The tensors of a portable kernel: a pointer with sizes, and the contract in its type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <opwright/abi.h>
#include <opwright/shape/text.hpp>
#include <opwright/types/dtype.hpp>

// A debug build's views are larger. With names of their own, one binary can hold both kinds.
#ifdef OPWRIGHT_DEBUG
#include <opwright/kernel/bounds.hpp>
#define OPWRIGHT_DETAIL_BEGIN_VIEWS inline namespace debug {
#define OPWRIGHT_DETAIL_END_VIEWS }
#else
#define OPWRIGHT_DETAIL_BEGIN_VIEWS
#define OPWRIGHT_DETAIL_END_VIEWS
#endif

OPWRIGHT_BEGIN_NAMESPACE

/// An option of In, InOut or Out, written behind the shape text.
enum class ViewOption : uint16_t {
  strided = OPWRIGHT_PARAM_STRIDED,
  zeroed = OPWRIGHT_PARAM_ZEROED,
  saved_only = OPWRIGHT_PARAM_SAVED_ONLY,
  broadcast = OPWRIGHT_PARAM_BROADCAST | OPWRIGHT_PARAM_STRIDED,
  summed = OPWRIGHT_PARAM_SUMMED,
};

// NOLINTBEGIN(readability-identifier-naming): these read as keywords in a signature.
/// For In and InOut: take the caller's strides instead of a contiguous copy. For Out: have the
/// layout of an input.
inline constexpr ViewOption strided = ViewOption::strided;
/// For In: repeat a size of 1, or a missing leading dimension. The view is strided.
inline constexpr ViewOption broadcast = ViewOption::broadcast;
/// For Out: start as zeros instead of uninitialised.
inline constexpr ViewOption zeroed = ViewOption::zeroed;
/// For Out: derivatives can bind it, and callers never see it.
inline constexpr ViewOption saved_only = ViewOption::saved_only;
/// For Out and InOut: any thread may add to any element with `+=`, and that is all that elements
/// have. Terms are taken in `acc_t<T>`, and each sum is rounded to `T` once. An Out starts as
/// zeros.
inline constexpr ViewOption summed = ViewOption::summed;
// NOLINTEND(readability-identifier-naming)

OPWRIGHT_DETAIL_BEGIN_VIEWS

/// A borrowed tensor of a fixed rank. In, InOut and Out derive from it, so a helper function that
/// takes a View accepts them with any shape text. `T` is const for an input.
template <class T, size_t Rank, bool Strided = false>
class OPWRIGHT_VISIBLE View {
 public:
  using element_type = T;                  ///< With const, for an input.
  using value_type = std::remove_cv_t<T>;  ///< Without const.

  View() = default;

  /// Views `data` with `Rank` sizes. Only a strided view reads `strides`, which count elements.
  OPWRIGHT_HD View(T* data, const int64_t* sizes, const int64_t* strides = nullptr) : data_(data) {
    for (size_t d = 0; d != Rank; ++d) {
      extents_[d] = sizes[d];
      if constexpr (Strided) extents_[Rank + d] = strides[d];
    }
  }

  /// The number of dimensions, where `...` counts as one.
  static constexpr OPWRIGHT_HD size_t rank() { return Rank; }

  /// The element at index zero.
  OPWRIGHT_HD T* data() const { return data_; }

  /// The size of a dimension. A negative `d` counts from the end.
  OPWRIGHT_HD int64_t size(int d) const { return extents_[axis(d)]; }

  /// The distance in elements between neighbours along a dimension.
  OPWRIGHT_HD int64_t stride(int d) const {
    if constexpr (Strided) {
      return extents_[Rank + axis(d)];
    } else {
      return product_from(axis(d) + 1);
    }
  }

  /// The number of elements.
  OPWRIGHT_HD int64_t numel() const { return product_from(0); }

  /// The element at one index per dimension.
  template <class... Index>
  OPWRIGHT_HD T& operator()(Index... index) const {
    return data_[offset_of(index...)];
  }

  /// The value at one index per dimension, or `outside` if any index is out of bounds.
  ///
  ///     out(y, x) = u.at_or(0, y, x - 1) + u.at_or(0, y, x + 1);
  template <class... Index>
  OPWRIGHT_HD value_type at_or(value_type outside, Index... index) const {
    return has(index...) ? (*this)(index...) : outside;
  }

  /// The element at a flat index in row-major order, whatever the strides.
  OPWRIGHT_HD T& operator[](int64_t index) const { return data_[offset_of_flat(index)]; }

#ifdef OPWRIGHT_DEBUG
  detail::ViewLabel label;  ///< Set by opwright.
#endif

 protected:
  OPWRIGHT_HD void set_size(size_t d, int64_t size) { extents_[d] = size; }

  template <class... Index>
  OPWRIGHT_HD bool has(Index... index) const {
    [[maybe_unused]] size_t d = 0;
    bool is_inside = true;
    // One comparison and no branch for each index: as unsigned, a negative one is too large.
    ((is_inside &= static_cast<uint64_t>(index) < static_cast<uint64_t>(extents_[d++])), ...);
    return is_inside;
  }

  template <class... Index>
  OPWRIGHT_HD int64_t offset_of(Index... index) const {
    static_assert(sizeof...(Index) == Rank,
                  "opwright: a view takes one index per dimension, where \"...\" counts as one");
    static_assert((std::is_integral_v<Index> && ...), "opwright: an index must be an integer");
#ifdef OPWRIGHT_DEBUG
    const int64_t all[] = {static_cast<int64_t>(index)..., 0};  // NOLINT(modernize-avoid-c-arrays)
    label.check(all, Rank, extents_, Rank);
#endif
    int64_t offset = 0;
    [[maybe_unused]] size_t d = 0;
    if constexpr (Strided) {
      ((offset += static_cast<int64_t>(index) * extents_[Rank + d++]), ...);
    } else {
      ((offset = offset * extents_[d++] + static_cast<int64_t>(index)), ...);
    }
    return offset;
  }

  OPWRIGHT_HD int64_t offset_of_flat(int64_t index) const {
#ifdef OPWRIGHT_DEBUG
    label.check(&index, 1, extents_, Rank);
#endif
    if constexpr (Strided && Rank > 0) {
      int64_t offset = 0;
      for (size_t d = Rank - 1; d > 0; --d) {
        offset += index % extents_[d] * extents_[Rank + d];
        index /= extents_[d];
      }
      return offset + index * extents_[Rank];
    } else {
      return index;
    }
  }

 private:
  static OPWRIGHT_HD size_t axis(int d) {
    return static_cast<size_t>(d < 0 ? d + static_cast<int>(Rank) : d);
  }

  OPWRIGHT_HD int64_t product_from(size_t first) const {
    int64_t product = 1;
    for (size_t d = Rank; d > first; --d) product *= extents_[d - 1];
    return product;
  }

  T* data_ = nullptr;
  // Sizes, then any strides. std::array is not usable in device code.
  int64_t extents_[Rank == 0 ? 1 : Rank * (Strided ? 2 : 1)]{};  // NOLINT(modernize-avoid-c-arrays)
};

OPWRIGHT_DETAIL_END_VIEWS

namespace detail {

template <ViewOption... Options>
inline constexpr uint32_t kViewFlags = (0U | ... | static_cast<uint32_t>(Options));

struct Summing;

OPWRIGHT_DETAIL_BEGIN_VIEWS

template <class T, size_t Rank>
class OPWRIGHT_VISIBLE SummedView;

/// The view of an In. Nothing writes to its memory during the call, so a GPU may start the loads of
/// later indices before the stores of earlier ones.
template <class T, size_t Rank, bool Strided>
class OPWRIGHT_VISIBLE InputView : public View<T, Rank, Strided> {
 public:
  using View<T, Rank, Strided>::View;

#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  template <class... Index>
  OPWRIGHT_HD T& operator()(Index... index) const {
    return unchanging(this->offset_of(index...));
  }

  template <class... Index>
  OPWRIGHT_HD std::remove_cv_t<T> at_or(std::remove_cv_t<T> outside, Index... index) const {
    return this->has(index...) ? (*this)(index...) : outside;
  }

  OPWRIGHT_HD T& operator[](int64_t index) const { return unchanging(this->offset_of_flat(index)); }

 private:
  OPWRIGHT_HD T& unchanging(int64_t offset) const {
    T* __restrict const first = this->data();  // nvcc heeds it only on such a variable.
    return first[offset];
  }
#endif
};

template <class T, size_t Rank, uint32_t Flags,
          bool Strided = (Flags & OPWRIGHT_PARAM_STRIDED) != 0>
using ViewWith = std::conditional_t<
    (Flags & OPWRIGHT_PARAM_SUMMED) != 0, SummedView<T, Rank>,
    std::conditional_t<std::is_const_v<T>, InputView<T, Rank, Strided>, View<T, Rank, Strided>>>;

/// A view whose shape text has numbers. Each use goes to a copy in which those sizes are constants.
template <class Base, class Shape>
class OPWRIGHT_VISIBLE FixedView : public Base {
 public:
  using Base::Base;

  OPWRIGHT_HD int64_t size(int d) const { return known().size(d); }
  OPWRIGHT_HD int64_t stride(int d) const { return known().stride(d); }
  OPWRIGHT_HD int64_t numel() const { return known().numel(); }
  OPWRIGHT_HD decltype(auto) operator[](int64_t index) const { return known()[index]; }

  template <class... Index>
  OPWRIGHT_HD decltype(auto) operator()(Index... index) const {
    return known()(index...);
  }

  template <class... Index>
  OPWRIGHT_HD auto at_or(typename Base::value_type outside, Index... index) const {
    return known().at_or(outside, index...);
  }

 private:
  template <size_t Dimension = 0>
  OPWRIGHT_HD Base known() const {
    if constexpr (Dimension == Shape::rank) {
      return *this;
    } else {
      FixedView copy = *this;
      constexpr int64_t kSize = Shape::template kFixedSize<Dimension>;
      if constexpr (kSize >= 0) copy.set_size(Dimension, kSize);
      return copy.template known<Dimension + 1>();
    }
  }
};

template <class T, class Shape, uint32_t Flags, class Base = ViewWith<T, Shape::rank, Flags>>
using ViewOfShape = std::conditional_t<Shape::kHasFixedSizes, FixedView<Base, Shape>, Base>;

/// The base of In, InOut and Out, which tells the registry what they stand for.
template <class T, ShapeText Text, uint32_t Flags>
struct OPWRIGHT_VISIBLE ViewParam : ViewOfShape<T, CheckedShape<Text>, Flags> {
  using Shape = CheckedShape<Text>;
  using Plain = ViewOfShape<T, Shape, Flags>;
  static constexpr bool kIsSummed = (Flags & OPWRIGHT_PARAM_SUMMED) != 0;
  static constexpr uint32_t kFlags =
      kIsSummed && (Flags & OPWRIGHT_PARAM_RESULT) != 0 ? Flags | OPWRIGHT_PARAM_ZEROED : Flags;

  // A signature is first read with float16 for each type variable, also for that of a complex.
  static_assert(kDType<std::remove_const_t<T>> != OPWRIGHT_NO_DTYPE ||
                    std::is_same_v<const T, const complex<float16>>,
                "opwright: the elements of a view are bool, integers, float, double, or "
                "opwright's float16, bfloat16, float8_e4m3fn, float8_e5m2 or complex");
  static_assert((Flags & OPWRIGHT_PARAM_RESULT) != 0 ||
                    (Flags & (OPWRIGHT_PARAM_ZEROED | OPWRIGHT_PARAM_SAVED_ONLY)) == 0,
                "opwright: `zeroed` and `saved_only` are for Out");
  static_assert(std::is_const_v<T> || (Flags & OPWRIGHT_PARAM_BROADCAST) == 0,
                "opwright: `broadcast` is for In");
  static_assert(!kIsSummed || (!std::is_const_v<T> && (Flags & OPWRIGHT_PARAM_STRIDED) == 0),
                "opwright: `summed` is for an Out or InOut that is not `strided`");
};

OPWRIGHT_DETAIL_END_VIEWS

}  // namespace detail

OPWRIGHT_DETAIL_BEGIN_VIEWS

/// A tensor that the kernel reads.
template <class T, detail::ShapeText Shape, ViewOption... Options>
struct OPWRIGHT_VISIBLE In : detail::ViewParam<const T, Shape, detail::kViewFlags<Options...>> {};

/// A tensor of the caller's that the kernel changes.
template <class T, detail::ShapeText Shape, ViewOption... Options>
struct OPWRIGHT_VISIBLE InOut
    : detail::ViewParam<T, Shape, detail::kViewFlags<Options...> | OPWRIGHT_PARAM_MUTATED> {};

/// A tensor that the host allocates, the kernel fills, and the op returns.
template <class T, detail::ShapeText Shape, ViewOption... Options>
struct OPWRIGHT_VISIBLE Out
    : detail::ViewParam<T, Shape, detail::kViewFlags<Options...> | OPWRIGHT_PARAM_RESULT> {};

OPWRIGHT_DETAIL_END_VIEWS

OPWRIGHT_END_NAMESPACE
