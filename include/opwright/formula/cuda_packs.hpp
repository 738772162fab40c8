// Moves a formula's elements between a GPU's memory and its registers, 16 bytes at a time. Empty
// unless a compiler for GPUs reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <opwright/formula/cuda_nest.hpp>
#include <opwright/formula/steps.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.

/// How many adjacent elements a thread takes.
template <class Step, size_t Bytes = sizeof(typename Step::Formula::Stored)>
inline constexpr int kPackWidth = Bytes > 1 ? 16 / Bytes : 8;

/// Adjacent elements, aligned for the widest instruction that they fill. They stay packed in whole
/// registers until they are used, so that nothing waits for a load before the next has started.
template <class T, int Width>
class alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Pack {
 public:
  /// Element `e` is `make(e)`.
  template <class Make>
  static __device__ __forceinline__ Pack of(const Make& make) {
    T items[Width];
#pragma unroll
    for (int e = 0; e < Width; ++e) items[e] = static_cast<T>(make(e));
    return bit_cast<Pack>(items);
  }

  /// Beyond `count`, a pack repeats its first element, which is safe for any formula. If it is
  /// wide, `stride` is 1 or 0.
  static __device__ __forceinline__ Pack load(const T* from, int64_t stride, int count,
                                              bool is_wide) {
    if (Width == 1 || (is_wide && stride != 0)) return *reinterpret_cast<const Pack*>(from);
    if (is_wide) return of([repeated = *from](int /*e*/) { return repeated; });
    return count > 0 ? of([=](int e) { return from[e < count ? e * stride : 0]; }) : Pack();
  }

  __device__ __forceinline__ void store(T* to, int64_t stride, int count, bool is_wide) const {
    if (is_wide) {
      *reinterpret_cast<Pack*>(to) = *this;
      return;
    }
#pragma unroll
    for (int e = 0; e < Width; ++e) {
      if (e < count) to[e * stride] = (*this)[e];
    }
  }

  __device__ __forceinline__ T operator[](int e) const {
    T item;
    memcpy(&item, reinterpret_cast<const char*>(words_) + e * sizeof(T), sizeof(T));
    return item;
  }

  __device__ __forceinline__ Pack operator+(const Pack& other) const {
    return of([&](int e) { return (*this)[e] + other[e]; });
  }

 private:
  using Word = std::conditional_t<sizeof(T) < 4 && sizeof(T) * Width >= 4, uint32_t, T>;

  Word words_[sizeof(T) * Width / sizeof(Word)];
};

/// Where a pack lies in each tensor.
struct PackPlace {
  const int64_t* offsets;  // Of its row, or else of the pack itself.
  int64_t column;
  int count;     // Of its elements that exist.
  bool is_wide;  // As in CudaCall.
};

/// A pack of each input of a step.
template <class Step, int Width, class = typename Step::Inputs, class = typename Step::Results,
          class = PlacesIn<typename Step::Inputs>, class = PlacesIn<typename Step::Results>>
class StepPacks;

template <class Step, int Width, class... Ins, class... Outs, size_t... In, size_t... Out>
class StepPacks<Step, Width, TypeList<Ins...>, TypeList<Outs...>, std::index_sequence<In...>,
                std::index_sequence<Out...>> {
  using Acc = typename Step::Acc;
  using Call = CudaCall<Step::kCount>;

 public:
  static constexpr size_t kResults = sizeof...(Outs);
  using Results = Pack<Acc, Width>[kResults];

  /// The bytes of a thread's registers that the inputs take.
  static constexpr size_t kBytes =
      (... + (Ins::kIsPerRow ? 0 : Width * sizeof(typename Ins::value_type)));

  __device__ __forceinline__ void load(const Call& call, PackPlace place) {
    packs_ = tupled(load_one<Ins>(call, In, place)...);
  }

  __device__ __forceinline__ auto elements(int e) const { return tupled(item<In>(packs_)[e]...); }

  template <class AnyPass>
  __device__ __forceinline__ void run(const typename Step::Formula& formula, const AnyPass& pass,
                                      Results& results) const {
    Acc out[Width][kResults];
#pragma unroll
    for (int e = 0; e < Width; ++e) Step::run(formula, elements(e), pass, out[e]);
    ((results[Out] = Pack<Acc, Width>::of([&](int e) { return out[e][Out]; })), ...);
  }

  /// Stores the results that are needed, and no sums.
  static __device__ __forceinline__ void store(const Call& call, PackPlace place,
                                               const Results& results) {
    (store_one<Outs>(call, Step::kInputs + Out, place, results[Out]), ...);
  }

 private:
  template <class View, class T = typename View::value_type>
  static __device__ __forceinline__ Pack<T, Width> load_one(const Call& call, size_t k,
                                                            PackPlace place) {
    const int64_t stride = View::kIsPerRow ? 0 : call.strides[k];
    const int64_t along = place.is_wide ? (stride != 0 ? place.column : 0) : place.column * stride;
    const T* const from = static_cast<const T*>(call.data[k]) + place.offsets[k] + along;
    return Pack<T, Width>::load(from, stride, View::kIsPerRow ? Width : place.count, place.is_wide);
  }

  template <class View, class T = typename View::value_type>
  static __device__ __forceinline__ void store_one(const Call& call, size_t k, PackPlace place,
                                                   const Pack<Acc, Width>& result) {
    if (Step::kMaySum && (call.data[k] == nullptr || call.is_sum[k])) return;
    T* const first = static_cast<T*>(call.data[k]) + place.offsets[k];
    if constexpr (View::kIsPerRow) {
      if (place.column == 0) *first = static_cast<T>(result[0]);
    } else {
      const int64_t stride = place.is_wide ? 1 : call.strides[k];
      Pack<T, Width>::of([&](int e) {
        return result[e];
      }).store(first + place.column * stride, stride, place.count, place.is_wide);
    }
  }

  Tuple<Pack<typename Ins::value_type, Width>...> packs_;
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
#endif
