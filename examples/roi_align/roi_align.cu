// ROIAlign (He et al., Mask R-CNN) with torchvision's `aligned=False` meaning: each box is cut into
// bins, and each bin is the mean of a grid of bilinear samples. One source serves CPU and CUDA.
#include <cmath>
#include <cstdint>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out, opwright::View, opwright::acc_t;

namespace {

/// The two pixels around a coordinate, and the weight of the second.
template <class Real>
struct Neighbours {
  OPWRIGHT_HD Neighbours(Real at, int64_t size)
      : inside(size > 0 && at >= -1 && at <= static_cast<Real>(size)) {
    if (!inside || at <= 0) return;
    first = static_cast<int64_t>(at) < size - 1 ? static_cast<int64_t>(at) : size - 1;
    second = first < size - 1 ? first + 1 : first;
    weight = second > first ? at - static_cast<Real>(first) : 0;
  }

  bool inside;
  int64_t first = 0;
  int64_t second = 0;
  Real weight = 0;
};

/// Where the samples of one bin lie along one axis.
template <class Real>
struct Samples {
  static constexpr int kMost = 32768;

  OPWRIGHT_HD Samples(Real low, Real high, int64_t bin, int64_t bins, int64_t sampling_ratio) {
    const Real extent = (high - low < 1 ? 1 : high - low) / static_cast<Real>(bins);
    const Real wanted = sampling_ratio > 0 ? static_cast<Real>(sampling_ratio) : std::ceil(extent);
    if (!(wanted <= kMost) || !std::isfinite(low + extent)) return;
    count = static_cast<int>(wanted);
    step = extent / wanted;
    start = low + static_cast<Real>(bin) * extent;
  }

  OPWRIGHT_HD Real operator[](int i) const { return start + (static_cast<Real>(i) + 0.5F) * step; }

  int count = 0;  // Stays 0 for a box that cannot be sampled.
  Real start = 0;
  Real step = 0;
};

/// One element of the pooled result.
struct Bin {
  int64_t roi, channel, y, x;
};

/// Calls `visit(pixel, weight)` for each element of `features` that goes into a bin of `pooled`.
template <class T, class Context, class Features, class Pooled, class Visit>
OPWRIGHT_HD void for_each_pixel(Context ctx, Features features, View<const T, 2> rois,
                                Pooled pooled, Bin bin, acc_t<T> scale, int64_t sampling_ratio,
                                Visit visit) {
  using Real = acc_t<T>;
  const auto [roi, channel, bin_y, bin_x] = bin;
  const Real number = rois(roi, 0);
  ctx.check(
      number >= 0 && number < static_cast<Real>(features.size(0)) && number == std::floor(number),
      "a box has a batch index that is not the index of an image");
  const auto image = static_cast<int64_t>(number);
  const Samples<Real> xs(scale * rois(roi, 1), scale * rois(roi, 3), bin_x, pooled.size(3),
                         sampling_ratio);
  const Samples<Real> ys(scale * rois(roi, 2), scale * rois(roi, 4), bin_y, pooled.size(2),
                         sampling_ratio);
  ctx.check(xs.count > 0 && ys.count > 0,
            "a box is not finite, or needs more than 32768 samples along a bin");

  const Real share = 1 / static_cast<Real>(xs.count * ys.count);
  for (int i = 0; i < ys.count; ++i) {
    const Neighbours<Real> y(ys[i], features.size(2));
    for (int j = 0; y.inside && j < xs.count; ++j) {
      const Neighbours<Real> x(xs[j], features.size(3));
      if (!x.inside) continue;
      visit(features(image, channel, y.first, x.first), share * (1 - y.weight) * (1 - x.weight));
      visit(features(image, channel, y.first, x.second), share * (1 - y.weight) * x.weight);
      visit(features(image, channel, y.second, x.first), share * y.weight * (1 - x.weight));
      visit(features(image, channel, y.second, x.second), share * y.weight * x.weight);
    }
  }
}

}  // namespace

OPWRIGHT_KERNEL(roi_align, (In<T, "n c h w"> features, In<T, "r 5"> rois,
                            Out<T, "r c pooled_h pooled_w"> out, int64_t pooled_h, int64_t pooled_w,
                            double spatial_scale, int64_t sampling_ratio)) {
  ctx.check(pooled_h > 0 && pooled_w > 0, "pooled_h and pooled_w must be positive");
  const auto scale = static_cast<acc_t<T>>(spatial_scale);
  const auto pool = [=] OPWRIGHT_HD(int64_t r, int64_t c, int64_t y, int64_t x) {
    acc_t<T> sum = 0;
    for_each_pixel<T>(ctx, features, rois, out, {r, c, y, x}, scale, sampling_ratio,
                      [&](T pixel, acc_t<T> weight) { sum += weight * pixel; });
    out(r, c, y, x) = T(sum);
  };
  ctx.parallel_for({out.size(0), out.size(1), pooled_h, pooled_w}, pool);
}

// n, h and w are bound to the forward's dimensions, so the features are not saved.
OPWRIGHT_KERNEL(roi_align_backward,
                (In<T, "r c pooled_h pooled_w"> grad_out, In<T, "r 5"> rois,
                 Out<T, "n c h w", opwright::summed> grad_features, [[maybe_unused]] int64_t n,
                 [[maybe_unused]] int64_t h, [[maybe_unused]] int64_t w, double spatial_scale,
                 int64_t sampling_ratio)) {
  const auto scale = static_cast<acc_t<T>>(spatial_scale);
  const auto spread = [=] OPWRIGHT_HD(int64_t r, int64_t c, int64_t y, int64_t x) {
    for_each_pixel<T>(ctx, grad_features, rois, grad_out, {r, c, y, x}, scale, sampling_ratio,
                      [&](auto pixel, acc_t<T> weight) { pixel += weight * grad_out(r, c, y, x); });
  };
  ctx.parallel_for({grad_out.size(0), grad_out.size(1), grad_out.size(2), grad_out.size(3)},
                   spread);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(roi_align)
      .dtypes<float, double>()
      .backward(roi_align_backward)
      .non_differentiable("rois")
      .autocast(opwright::Autocast::float32)
      .doc("Pools boxes (image, x1, y1, x2, y2) of a feature map to a fixed size.");
}
