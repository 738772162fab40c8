// What the forward and the backward of attention share. Both take a panel of queries at a time
// through blocks of keys, and round the scores alike, so that the saved lse fits them exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "../../common/tuned/worker.hpp"
#include "../mask.hpp"

namespace tuned {

/// The most queries in a panel, and the most keys in a block. Their scores take 24 KiB.
inline constexpr int64_t kPanelQueries = 64;
inline constexpr int64_t kBlockKeys = 96;

/// The queries [first, first + count) of one batch, or its keys.
struct Span {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

/// The inputs of one call.
struct Attention {
  const Routines& simd;
  int64_t batches;
  Source q;
  Source k;
  Source v;
  examples::Mask mask;
  std::optional<double> requested_scale;

  float scale() const {
    const double depth = std::max(static_cast<double>(q.columns), 1.0);
    return static_cast<float>(requested_scale.value_or(1 / std::sqrt(depth)));
  }

  int64_t panels() const { return pieces(q.rows, kPanelQueries); }
  int64_t panel_queries() const { return std::min(q.rows, kPanelQueries); }
  int64_t block_keys() const { return std::min(k.rows, kBlockKeys); }

  /// The keys that only some queries of a panel see. None sees a later one.
  Span partly_hidden(Span panel) const {
    const int64_t first = mask.keys_of(panel.first);
    return {first, mask.keys_of(panel.end() - 1) - first};
  }

  int64_t threads(Context ctx) const {
    return useful_threads(ctx, batches, q.rows, k.rows, q.columns + v.columns);
  }
};

/// Holds one row for each query of a panel, and multiplies blocks of keys or values with them.
class Panel {
 public:
  Panel(Context ctx, const Attention& call, int64_t depth)
      : simd_(call.simd),
        depth_(depth),
        by_dots_(std::min(call.q.rows, call.k.rows) <= kFew),
        rows_(by_dots_ ? scratch_rows(ctx, simd_, call.panel_queries(), depth)
                       : scratch_rows(ctx, simd_, depth, call.panel_queries())),
        products_(scratch_rows(ctx, simd_, call.block_keys(), call.panel_queries())) {
    // Dot products leave the padding as it is.
    if (by_dots_) std::fill_n(products_.data, call.block_keys() * products_.stride, 0.0F);
  }

  void load(const Source& rows, float factor) {
    queries_ = rows.rows;
    products_.stride = by_dots_ && queries_ == 1 ? 1 : simd_.padded(queries_);
    simd_.read(by_dots_ ? rows : rows.transposed(), factor, rows_);
  }

  /// A row for each of `keys` and a column for each query, valid until the next call.
  Rows<float> times(Rows<const float> keys, int64_t count) const {
    if (by_dots_) {
      simd_.dots({count, queries_, depth_, keys, rows_, products_});
    } else {
      simd_.multiply({.rows = count,
                      .columns = queries_,
                      .depth = depth_,
                      .a = keys.data,
                      .a_row_stride = keys.stride,
                      .b = rows_,
                      .c = products_});
    }
    return products_;
  }

 private:
  // With so few queries, a tile would waste most of its lanes. With so few keys, transposing the
  // queries for it would not pay.
  static constexpr int64_t kFew = 8;

  const Routines& simd_;
  int64_t depth_;
  bool by_dots_;
  Rows<float> rows_;
  Rows<float> products_;
  int64_t queries_ = 0;
};

/// Adds to each query's row of `sums` the `rows` of the keys, weighted by its column of `weights`.
inline void add_to_queries(const Routines& simd, Rows<float> sums, int64_t queries,
                           Rows<const float> weights, Rows<const float> rows, int64_t keys) {
  simd.multiply({.rows = queries,
                 .columns = sums.stride,
                 .depth = keys,
                 .a = weights.data,
                 .a_row_stride = 1,
                 .a_depth_stride = weights.stride,
                 .b = rows,
                 .c = sums,
                 .accumulate = true});
}

/// Sets the elements of a block of scores to `value` where the query does not see the key.
inline void hide_later_keys(const examples::Mask& mask, Rows<float> scores, Span keys, Span queries,
                            float value) {
  for (int64_t key = std::max(keys.first, mask.keys_of(queries.first)); key < keys.end(); ++key) {
    std::fill_n(scores[key - keys.first], mask.first_query_of(key) - queries.first, value);
  }
}

/// Whether the rows of `matrix` in `span` are free of infinity and NaN.
///
/// A causal panel multiplies hidden rows by a weight of 0, which hides only finite numbers. A panel
/// of one query has no hidden rows, so that is the way out for the others.
inline bool is_finite(const Reader& reader, const Source& matrix, Span span) {
  if (span.count == 0) return true;
  const Rows<const float> rows = reader.read(matrix.slice(span.first, span.count));
  uint32_t others = 0;
  for (int64_t i = 0; i < span.count; ++i) {
    for (int64_t j = 0; j < matrix.columns; ++j) others |= std::isfinite(rows[i][j]) ? 0U : 1U;
  }
  return others == 0;
}

}  // namespace tuned
