// Non-maximum suppression: an op whose result has a size that depends on the data.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out;

namespace {

template <class T>
T intersection_over_union(opwright::View<const T, 2> boxes, int64_t a, int64_t b) {
  const auto area = [&](int64_t i) {
    return (boxes(i, 2) - boxes(i, 0)) * (boxes(i, 3) - boxes(i, 1));
  };
  const auto overlap = [&](int axis) {
    const T low = std::max(boxes(a, axis), boxes(b, axis));
    const T high = std::min(boxes(a, axis + 2), boxes(b, axis + 2));
    return std::max<T>(high - low, 0);
  };
  const T shared = overlap(0) * overlap(1);
  return shared / (area(a) + area(b) - shared);
}

}  // namespace

// `keep` is allocated at its upper bound, and callers get its first `count` elements.
OPWRIGHT_CPU_KERNEL(nms, (In<T, "n 4"> boxes, In<T, "n"> scores, Out<int64_t, "n"> keep,
                          Out<int64_t, ""> count, double iou_threshold)) {
  for (int64_t i = 0; i < scores.numel(); ++i) ctx.check(!std::isnan(scores[i]), "a score is NaN");
  int64_t* order = keep.data();
  std::iota(order, order + keep.numel(), 0);
  std::sort(order, order + keep.numel(), [&](int64_t a, int64_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
  });

  int64_t kept = 0;
  for (int64_t i = 0; i < keep.numel(); ++i) {
    const int64_t box = order[i];
    const bool suppressed = std::any_of(order, order + kept, [&](int64_t better) {
      return intersection_over_union<T>(boxes, better, box) > iou_threshold;
    });
    if (!suppressed) order[kept++] = box;
  }
  count() = kept;
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(nms)
      .dtypes<float, double>()
      .trim("keep", "count")
      .autocast(opwright::Autocast::float32)
      .doc("The indices of the boxes (x1, y1, x2, y2) that no better box overlaps, best first.");
}
