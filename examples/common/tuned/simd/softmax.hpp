// The softmax of attention. Each lane is a query, so nothing is summed across a vector.

namespace tuned::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// exp(x) for x <= 0. It keeps NaN, and gives 0 where the result would be subnormal.
HWY_INLINE Vector exp_of_negative(Vector x) {
  // exp(x) = 2^whole exp(rest). Adding `shifter` rounds, and leaves whole + 127 in the lowest bits.
  const Vector shifter = hn::Set(kFloats, 0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, hn::Set(kFloats, std::numbers::log2e_v<float>), shifter);
  const Vector whole = hn::Sub(shifted, shifter);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));

  // The first part of ln 2 is so short that its product is exact, also where MulAdd is not fused.
  constexpr float kLn2Head = 0x1.62ep-1F;
  constexpr auto kLn2Tail = static_cast<float>(std::numbers::ln2 - kLn2Head);
  const Vector rough = hn::NegMulAdd(whole, hn::Set(kFloats, kLn2Head), x);
  const Vector rest = hn::NegMulAdd(whole, hn::Set(kFloats, kLn2Tail), rough);

  // Fitted for the least relative error from exp(rest), where |rest| <= ln 2 / 2.
  constexpr std::array kCoefficients{0.0013814614F, 0.00836871F, 0.04166839F, 0.16666521F,
                                     0.49999994F,   1.0F,        1.0F};
  Vector power = hn::Set(kFloats, kCoefficients[0]);
  HWY_UNROLL(8)
  for (size_t i = 1; i < kCoefficients.size(); ++i) {
    power = hn::MulAdd(power, rest, hn::Set(kFloats, kCoefficients[i]));
  }
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kFloats, -87.0F)),
                            hn::Mul(power, hn::BitCast(kFloats, exponent)));
}

/// What to subtract from scores. While all are -inf, the peak would give NaN for weights of 0.
HWY_INLINE Vector shift_for(Vector peak) {
  return hn::IfThenZeroElse(hn::Eq(peak, hn::Set(kFloats, -kInfinity)), peak);
}

/// The greatest of `peak` and the vectors that start `count` rows.
HWY_INLINE Vector raise_peak(Vector peak, Rows<float> scores, int64_t count) {
  Vector odd_peak = load(kFloats, scores[count - 1]);
  for (int64_t i = 0; i + 1 < count; i += 2) {
    peak = hn::Max(peak, load(kFloats, scores[i]));
    odd_peak = hn::Max(odd_peak, load(kFloats, scores[i + 1]));
  }
  return hn::Max(peak, odd_peak);
}

/// Turns the vectors that start `count` rows into weights, and returns their sum.
HWY_INLINE Vector weigh(Rows<float> scores, int64_t count, Vector shift) {
  Vector total = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; ++i) {
    const Vector weight = exp_of_negative(hn::Sub(load(kFloats, scores[i]), shift));
    store(weight, scores[i]);
    total = hn::Add(total, weight);
  }
  return total;
}

HWY_INLINE void scale_row(float* row, int64_t count, float factor) {
  for (int64_t j = 0; j < count; j += kLanes) {
    store(hn::Mul(load(kFloats, row + j), hn::Set(kFloats, factor)), row + j);
  }
}

/// With a key in each lane.
inline void advance_one_query(float* scores, int64_t keys, const RunningSoftmax& state) {
  const int64_t vectors = pieces(keys, kLanes);
  std::fill(scores + keys, scores + vectors * kLanes, -kInfinity);
  const Vector old_peak = hn::Set(kFloats, *state.peak);
  const Vector peak = hn::MaxOfLanes(kFloats, raise_peak(old_peak, {scores, kLanes}, vectors));
  const Vector total = weigh({scores, kLanes}, vectors, shift_for(peak));
  const float shrink = hn::GetLane(exp_of_negative(hn::Sub(old_peak, shift_for(peak))));
  *state.peak = hn::GetLane(peak);
  *state.total = *state.total * shrink + hn::ReduceSum(kFloats, total);
  scale_row(state.sums.data, state.sums.stride, shrink);
}

inline void advance_softmax(Rows<float> scores, int64_t keys, int64_t queries,
                            const RunningSoftmax& state) {
  if (scores.stride == 1) return advance_one_query(scores.data, keys, state);
  for (int64_t first = 0; first < queries; first += kLanes) {
    const Rows<float> columns{scores.data + first, scores.stride};
    const Vector old_peak = load(kFloats, state.peak + first);
    const Vector peak = raise_peak(old_peak, columns, keys);
    const Vector total = weigh(columns, keys, shift_for(peak));
    const Vector shrink = exp_of_negative(hn::Sub(old_peak, shift_for(peak)));
    store(peak, state.peak + first);
    store(hn::MulAdd(load(kFloats, state.total + first), shrink, total), state.total + first);

    std::array<float, kLanes> shrinks;
    store(shrink, shrinks.data());
    for (int64_t lane = 0; lane < std::min(kLanes, queries - first); ++lane) {
      scale_row(state.sums[first + lane], state.sums.stride, shrinks[lane]);
    }
  }
}

/// Differentiates the vectors that start `count` rows of `scores` and of `grads`.
HWY_INLINE void differentiate(Rows<float> scores, float* grads, int64_t count, Vector lse,
                              Vector mean_grad) {
  for (int64_t i = 0; i < count; ++i) {
    const Vector x = hn::Sub(load(kFloats, scores[i]), lse);
    // Another forward kernel may have rounded its scores, and so the lse, to less than ours.
    const Vector probability = exp_of_negative(hn::IfThenZeroElse(hn::Gt(x, hn::Zero(kFloats)), x));
    float* grad = grads + i * scores.stride;
    store(probability, scores[i]);
    store(hn::Mul(probability, hn::Sub(load(kFloats, grad), mean_grad)), grad);
  }
}

inline void softmax_gradient(Rows<float> scores, float* grads, int64_t keys, const float* lse,
                             const float* mean_grad) {
  if (scores.stride == 1) {
    return differentiate({scores.data, kLanes}, grads, pieces(keys, kLanes), hn::Set(kFloats, *lse),
                         hn::Set(kFloats, *mean_grad));
  }
  for (int64_t first = 0; first < scores.stride; first += kLanes) {
    differentiate({scores.data + first, scores.stride}, grads + first, keys,
                  load(kFloats, lse + first), load(kFloats, mean_grad + first));
  }
}

}  // namespace tuned::HWY_NAMESPACE
