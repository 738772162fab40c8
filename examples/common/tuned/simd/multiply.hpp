// Matrix products in tiles of registers.

namespace tuned::HWY_NAMESPACE {

// A tile of sums, one row of `b` and one element of `a` fill the registers: 29 of 32, or 15 of 16.
inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileVectors = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;
inline constexpr int64_t kPanelSize = kTileVectors * kLanes;

/// Sums the terms [begin, end) of one tile of `product`, whose operands start at `a`, `b` and `c`.
template <int64_t Height, int64_t Vectors>
HWY_INLINE void multiply_tile(const Product& product, const float* a, const float* b, float* c,
                              int64_t begin, int64_t end) {
  // Starting from zero, not from `c`, keeps each chain of roundings short.
  std::array<std::array<Vector, Vectors>, Height> sums;
  HWY_UNROLL(8)
  for (int64_t i = 0; i < Height; ++i) {
    HWY_UNROLL(8)
    for (int64_t j = 0; j < Vectors; ++j) sums[i][j] = hn::Zero(kFloats);
  }

  HWY_UNROLL(4)
  for (int64_t p = begin; p < end; ++p) {
    std::array<Vector, Vectors> row;
    HWY_UNROLL(8)
    for (int64_t j = 0; j < Vectors; ++j) {
      row[j] = load(kFloats, b + p * product.b.stride + j * kLanes);
    }
    HWY_UNROLL(8)
    for (int64_t i = 0; i < Height; ++i) {
      const Vector factor =
          hn::Set(kFloats, a[i * product.a_row_stride + p * product.a_depth_stride]);
      HWY_UNROLL(8)
      for (int64_t j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, row[j], sums[i][j]);
    }
  }

  const int64_t c_stride = product.c.stride;
  const bool accumulate = product.accumulate || begin != 0;
  HWY_UNROLL(8)
  for (int64_t i = 0; i < Height; ++i) {
    HWY_UNROLL(8)
    for (int64_t j = 0; j < Vectors; ++j) {
      float* to = c + i * c_stride + j * kLanes;
      store(accumulate ? hn::Add(sums[i][j], load(kFloats, to)) : sums[i][j], to);
    }
  }
}

/// Likewise for `count` tiles, one below the other. Their part of `b` stays in the nearest cache.
template <int64_t Height, int64_t Vectors>
void multiply_tiles(const Product& shared, const float* a, const float* b, float* c, int64_t begin,
                    int64_t end, int64_t count) {
  const Product product = shared;  // No store to `c` can change a copy.
  for (; count > 0; --count, a += Height * product.a_row_stride, c += Height * product.c.stride) {
    multiply_tile<Height, Vectors>(product, a, b, c, begin, end);
  }
}

template <int64_t... Index>
constexpr auto all_tiles(std::integer_sequence<int64_t, Index...> /*indices*/) {
  return std::array{&multiply_tiles<Index / kTileVectors + 1, Index % kTileVectors + 1>...};
}

constexpr auto kTiles = all_tiles(std::make_integer_sequence<int64_t, kTileRows * kTileVectors>());

inline void multiply(const Product& product) {
  const int64_t panel_stride = product.b_panel_stride != 0 ? product.b_panel_stride : kPanelSize;
  const int64_t rest = product.rows % kTileRows;
  const int64_t whole = product.rows - rest;
  for (int64_t j = 0; j < product.columns; j += kPanelSize) {
    const int64_t vectors = std::min(kTileVectors, pieces(product.columns - j, kLanes));
    const float* b = product.b.data + j / kPanelSize * panel_stride;
    int64_t p = 0;
    do {  // Even a product without terms sets `c`.
      const int64_t end = std::min(p + product.chain, product.depth);
      const auto run = [&](int64_t row, int64_t height, int64_t count) {
        kTiles[(height - 1) * kTileVectors + vectors - 1](
            product, product.a + row * product.a_row_stride, b, product.c[row] + j, p, end, count);
      };
      if (whole > 0) run(0, kTileRows, whole / kTileRows);
      if (rest > 0) run(whole, rest, 1);
      p = end;
    } while (p < product.depth);
  }
}

}  // namespace tuned::HWY_NAMESPACE
