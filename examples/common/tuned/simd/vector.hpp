// Vectors of floats, loaded from and stored to any of the three element types.

namespace tuned::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

/// Without an instruction for it, Highway's conversion of float16 can lose infinities and NaN.
template <class T>
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
inline constexpr bool kConvertsByLane = std::is_same_v<T, hwy::float16_t>;
#else
inline constexpr bool kConvertsByLane = false;
#endif

template <class D, class T>
HWY_INLINE hn::Vec<D> load(D floats, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(floats, from);
  } else if constexpr (kConvertsByLane<T>) {
    std::array<float, hn::MaxLanes(D())> lanes;
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::bit_cast<opwright::float16>(from[i]);
    return hn::LoadU(floats, lanes.data());
  } else {
    return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

template <class T>
HWY_INLINE void store(Vector value, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(value, kFloats, to);
  } else if constexpr (kConvertsByLane<T>) {
    std::array<float, kLanes> lanes;
    hn::StoreU(value, kFloats, lanes.data());
    for (size_t i = 0; i < lanes.size(); ++i) to[i] = std::bit_cast<T>(opwright::float16(lanes[i]));
  } else {
    const hn::Rebind<T, Floats> halves;
    hn::StoreU(hn::DemoteTo(halves, value), halves, to);
  }
}

/// Loads fewer elements than a vector holds. The other lanes are zero.
template <class T>
HWY_INLINE Vector load_first(const T* from, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadN(kFloats, from, count);
  } else {
    std::array<T, kLanes> elements{};
    std::copy_n(from, count, elements.data());
    return load(kFloats, elements.data());
  }
}

/// Stores fewer elements than a vector holds.
template <class T>
HWY_INLINE void store_first(Vector value, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreN(value, kFloats, to, count);
  } else {
    std::array<T, kLanes> elements;
    store(value, elements.data());
    std::copy_n(elements.data(), count, to);
  }
}

}  // namespace tuned::HWY_NAMESPACE
