// The loops of add_constant and grayscale, which only have to keep up with memory.

namespace tuned::HWY_NAMESPACE {

template <class T>
void add_constant_as(const void* x, float value, void* out, int64_t count) {
  const T* from = static_cast<const T*>(x);
  T* to = static_cast<T*>(out);
  const Vector values = hn::Set(kFloats, value);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(hn::Add(load(kFloats, from + i), values), to + i);
  if (i < count) store_first(hn::Add(load_first(from + i, count - i), values), to + i, count - i);
}

inline void add_constant(Element element, const void* x, float value, void* out, int64_t count) {
  switch (element) {
    case Element::float32: return add_constant_as<float>(x, value, out, count);
    case Element::float16: return add_constant_as<hwy::float16_t>(x, value, out, count);
    case Element::bfloat16: return add_constant_as<hwy::bfloat16_t>(x, value, out, count);
  }
}

// These add up to 0.99, so no gray needs clamping.
inline constexpr float kRed = 0.21F;
inline constexpr float kGreen = 0.71F;
inline constexpr float kBlue = 0.07F;

#if HWY_TARGET != HWY_SCALAR
using Words = hn::RebindToSigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;

template <int Shift>
HWY_INLINE Vector weighted(hn::Vec<Bytes> channel, float weight) {
  const auto shifted = hn::ShiftRight<Shift>(hn::BitCast(Words(), channel));
  const Vector levels = hn::ConvertTo(kFloats, hn::And(shifted, hn::Set(Words(), 0xFF)));
  return hn::Mul(levels, hn::Set(kFloats, weight));
}

/// The gray of every fourth pixel, in the byte of its word that it came from. Working within words
/// spares the shuffles that widening and narrowing would take.
template <int Shift>
HWY_INLINE hn::Vec<Words> gray_at(hn::Vec<Bytes> red, hn::Vec<Bytes> green, hn::Vec<Bytes> blue) {
  const Vector luma = hn::Add(hn::Add(weighted<Shift>(red, kRed), weighted<Shift>(green, kGreen)),
                              weighted<Shift>(blue, kBlue));
  return hn::ShiftLeft<Shift>(hn::ConvertInRangeTo(Words(), luma));
}
#endif

inline void grayscale(const uint8_t* image, uint8_t* gray, int64_t pixels) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; i + 4 * kLanes <= pixels; i += 4 * kLanes) {
    hn::Vec<Bytes> red, green, blue;
    hn::LoadInterleaved3(Bytes(), image + 3 * i, red, green, blue);
    const auto low = hn::Or(gray_at<0>(red, green, blue), gray_at<8>(red, green, blue));
    const auto high = hn::Or(gray_at<16>(red, green, blue), gray_at<24>(red, green, blue));
    hn::StoreU(hn::BitCast(Bytes(), hn::Or(low, high)), Bytes(), gray + i);
  }
#endif
  for (; i < pixels; ++i) {
    const float red = image[3 * i];
    const float green = image[3 * i + 1];
    const float blue = image[3 * i + 2];
    gray[i] = static_cast<uint8_t>((kRed * red + kGreen * green) + kBlue * blue);
  }
}

}  // namespace tuned::HWY_NAMESPACE
