// The inner loops of the tuned kernels. Only these are compiled for each instruction set; the
// blocking and threading around them is ordinary C++.
#pragma once

#include <cstdint>

#include "../matrix.hpp"

namespace tuned {

/// c = a b, or c += a b. The rows of `b` and `c` must be padded to whole vectors.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* a;  ///< Has any strides, because it is read one element at a time.
  int64_t a_row_stride;
  int64_t a_depth_stride = 1;
  Rows<const float> b;
  int64_t b_panel_stride = 0;  ///< The distance between panels, if `b` is packed into panels.
  Rows<float> c;
  bool accumulate = false;
  int64_t chain = 128;  ///< The most terms to sum before adding them to `c`.
};

/// c = a b^T, or c += a b^T. Nothing needs padding.
struct Dots {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Rows<const float> a;
  Rows<const float> b;
  Rows<float> c;
  bool accumulate = false;
};

/// The state of a softmax that has seen some of the keys, with one element or row per query.
/// `total` and `sums` are weighted by exp(score - peak).
struct RunningSoftmax {
  float* peak;
  float* total;
  Rows<float> sums;
};

/// The routines for one instruction set.
///
/// A block of scores has a row per key and a column per query. Its stride is the number of
/// queries, padded to whole vectors, and arrays with an element per query are padded likewise. For
/// a single query, the stride may also be 1, with the padding after the last key.
struct Routines {
  const char* name;
  int64_t lanes;       ///< Floats in a vector.
  int64_t tile_rows;   ///< The rows of `c` that `multiply` holds in registers.
  int64_t panel_size;  ///< Likewise, the columns.

  /// Converts to floats, times `factor`, and pads each row to whole vectors with zeros.
  void (*read)(const Source& from, float factor, Rows<float> to);
  /// Converts from floats, times `factor`.
  void (*write)(Rows<const float> from, float factor, const Target& to);

  void (*multiply)(const Product& product);
  /// Faster than `multiply` where a factor has very few rows.
  void (*dots)(const Dots& product);

  /// Turns scores into weights, and moves `state` to the new peaks. The caller adds the weighted
  /// values to `state.sums`.
  void (*advance_softmax)(Rows<float> scores, int64_t keys, int64_t queries,
                          const RunningSoftmax& state);
  /// Turns scores into probabilities, and the gradients of those, which are laid out alike, into
  /// the gradients of the scores.
  void (*softmax_gradient)(Rows<float> scores, float* grads, int64_t keys, const float* lse,
                           const float* mean_grad);

  void (*add_constant)(Element element, const void* x, float value, void* out, int64_t count);
  void (*grayscale)(const uint8_t* image, uint8_t* gray, int64_t pixels);

  /// `count`, padded to whole vectors.
  int64_t padded(int64_t count) const { return round_up(count, lanes); }
};

/// The routines for the best instruction set of this machine.
const Routines& routines();

}  // namespace tuned

/// For tests and benchmarks: makes all later calls use the machine's instruction set of this
/// `rank`, where 0 is the best. Returns its name, or null if there are not so many.
extern "C" const char* tuned_use_instruction_set(int rank);
