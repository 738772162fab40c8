// Thin matrix products as dot products, four at a time: they share the sum across the lanes, which
// takes longer than a short dot product itself.

namespace tuned::HWY_NAMESPACE {

template <class T>
using Four = std::array<T, 4>;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE Four<float> sum_lanes(const Four<Vector>& v) {
  return {hn::GetLane(v[0]), hn::GetLane(v[1]), hn::GetLane(v[2]), hn::GetLane(v[3])};
}
#else
/// Adds up the groups of four lanes.
template <class D>
HWY_INLINE Four<float> sum_groups(D floats, hn::Vec<D> groups) {
  if constexpr (HWY_MAX_LANES_D(D) == 4) {
    Four<float> sums;
    hn::StoreU(groups, floats, sums.data());
    return sums;
  } else {
    const hn::Half<D> half;
    return sum_groups(half, hn::Add(hn::LowerHalf(half, groups), hn::UpperHalf(half, groups)));
  }
}

HWY_INLINE Vector add_interleaved(Vector a, Vector b) {
  return hn::Add(hn::InterleaveLower(kFloats, a, b), hn::InterleaveUpper(kFloats, a, b));
}

HWY_INLINE Four<float> sum_lanes(const Four<Vector>& v) {
  return sum_groups(kFloats,
                    add_interleaved(add_interleaved(v[0], v[2]), add_interleaved(v[1], v[3])));
}
#endif

HWY_INLINE Four<float> four_dots(const Four<const float*>& rows, const float* other,
                                 int64_t depth) {
  // However few the lanes, the terms are spread over enough sums to round little.
  constexpr int64_t kSums = std::max<int64_t>(16 / kLanes, 2);
  std::array<Four<Vector>, kSums> sums;
  HWY_UNROLL(16)
  for (Four<Vector>& sum : sums) {
    sum = {hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats)};
  }

  int64_t p = 0;
  while (p + kSums * kLanes <= depth) {
    HWY_UNROLL(16)
    for (Four<Vector>& sum : sums) {
      const Vector factor = load(kFloats, other + p);
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i)
        sum[i] = hn::MulAdd(load(kFloats, rows[i] + p), factor, sum[i]);
      p += kLanes;
    }
  }
  HWY_UNROLL(16)
  for (Four<Vector>& sum : sums) {
    if (p >= depth) break;
    const int64_t count = std::min(kLanes, depth - p);
    const Vector factor = load_first(other + p, count);
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i)
      sum[i] = hn::MulAdd(load_first(rows[i] + p, count), factor, sum[i]);
    p += count;
  }

  HWY_UNROLL(16)
  for (int64_t from = kSums - 1; from > 0; --from) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < 4; ++i) sums[from / 2][i] = hn::Add(sums[from / 2][i], sums[from][i]);
  }
  return sum_lanes(sums[0]);
}

HWY_INLINE void prefetch(const float* row, int64_t count) {
  constexpr int64_t kCacheLine = 16;
  for (int64_t p = 0; p < count; p += kCacheLine) hwy::Prefetch(row + p);
}

inline void dots(const Dots& product) {
  // The fours are taken from the factor with more rows.
  const bool tall = product.rows >= product.columns;
  const auto [few, many] = std::pair<int64_t, int64_t>(std::minmax(product.rows, product.columns));
  const Rows<const float> major = tall ? product.a : product.b;
  const Rows<const float> minor = tall ? product.b : product.a;
  const int64_t major_step = tall ? product.c.stride : 1;
  const int64_t minor_step = tall ? 1 : product.c.stride;

  for (int64_t i = 0; i < many; i += 4) {
    const int64_t last = std::min(i + 3, many - 1);
    const Four<const float*> rows{major[i], major[std::min(i + 1, last)],
                                  major[std::min(i + 2, last)], major[last]};
    for (int64_t ahead = i + 8; ahead < std::min(i + 12, many); ++ahead) {
      prefetch(major[ahead], product.depth);
    }
    for (int64_t j = 0; j < few; ++j) {
      const Four<float> sums = four_dots(rows, minor[j], product.depth);
      for (int64_t row = i; row <= last; ++row) {
        float& c = product.c.data[row * major_step + j * minor_step];
        c = product.accumulate ? c + sums[row - i] : sums[row - i];
      }
    }
  }
}

}  // namespace tuned::HWY_NAMESPACE
