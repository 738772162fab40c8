// Copies between the caller's matrices and rows of floats.

namespace tuned::HWY_NAMESPACE {

template <class T>
void read_rows(const T* data, const Source& from, float factor, Rows<float> to) {
  const Vector factors = hn::Set(kFloats, factor);
  const int64_t rest = from.columns % kLanes;
  const int64_t whole = from.columns - rest;
  for (int64_t i = 0; i < from.rows; ++i) {
    const T* row = data + i * from.row_stride;
    for (int64_t j = 0; j < whole; j += kLanes) {
      store(hn::Mul(load(kFloats, row + j), factors), to[i] + j);
    }
    if (rest != 0) store(hn::Mul(load_first(row + whole, rest), factors), to[i] + whole);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Reads 4 by 4 elements whose columns are contiguous and `stride` apart.
template <class T>
HWY_INLINE void read_square(const T* from, int64_t stride, float factor, Rows<float> to) {
  const hn::FixedTag<float, 4> four;
  const auto factors = hn::Set(four, factor);
  const auto first = hn::Mul(load(four, from), factors);
  const auto second = hn::Mul(load(four, from + stride), factors);
  const auto third = hn::Mul(load(four, from + 2 * stride), factors);
  const auto fourth = hn::Mul(load(four, from + 3 * stride), factors);
  const auto top_even = hn::InterleaveLower(four, first, third);
  const auto top_odd = hn::InterleaveLower(four, second, fourth);
  const auto bottom_even = hn::InterleaveUpper(four, first, third);
  const auto bottom_odd = hn::InterleaveUpper(four, second, fourth);
  hn::StoreU(hn::InterleaveLower(four, top_even, top_odd), four, to[0]);
  hn::StoreU(hn::InterleaveUpper(four, top_even, top_odd), four, to[1]);
  hn::StoreU(hn::InterleaveLower(four, bottom_even, bottom_odd), four, to[2]);
  hn::StoreU(hn::InterleaveUpper(four, bottom_even, bottom_odd), four, to[3]);
}
#endif

template <class T>
void read_strided(const T* data, const Source& from, float factor, Rows<float> to) {
  const int64_t stride = from.column_stride;
  int64_t square_rows = 0;
  int64_t square_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  if (from.row_stride == 1) {
    square_rows = from.rows / 4 * 4;
    square_columns = from.columns / 4 * 4;
  }
  for (int64_t j = 0; j < square_columns; j += 4) {
    for (int64_t i = 0; i < square_rows; i += 4) {
      read_square(data + i + j * stride, stride, factor, {to[i] + j, to.stride});
    }
  }
#endif
  const hn::CappedTag<float, 1> one;
  for (int64_t i = 0; i < from.rows; ++i) {
    for (int64_t j = i < square_rows ? square_columns : 0; j < from.columns; ++j) {
      to[i][j] = factor * hn::GetLane(load(one, data + i * from.row_stride + j * stride));
    }
    std::fill(to[i] + from.columns, to[i] + round_up(from.columns, kLanes), 0.0F);
  }
}

template <class T>
void read_as(const Source& from, float factor, Rows<float> to) {
  const auto read = from.column_stride == 1 ? read_rows<T> : read_strided<T>;
  read(reinterpret_cast<const T*>(from.data), from, factor, to);
}

inline void read(const Source& from, float factor, Rows<float> to) {
  if (from.columns == 0) return;
  switch (from.element) {
    case Element::float32: return read_as<float>(from, factor, to);
    case Element::float16: return read_as<hwy::float16_t>(from, factor, to);
    case Element::bfloat16: return read_as<hwy::bfloat16_t>(from, factor, to);
  }
}

template <class T>
void write_as(Rows<const float> from, float factor, const Target& to) {
  const Vector factors = hn::Set(kFloats, factor);
  const int64_t rest = to.columns % kLanes;
  const int64_t whole = to.columns - rest;
  for (int64_t i = 0; i < to.rows; ++i) {
    T* row = reinterpret_cast<T*>(to.data) + i * to.row_stride;
    for (int64_t j = 0; j < whole; j += kLanes) {
      store(hn::Mul(load(kFloats, from[i] + j), factors), row + j);
    }
    if (rest != 0) {
      store_first(hn::Mul(load_first(from[i] + whole, rest), factors), row + whole, rest);
    }
  }
}

inline void write(Rows<const float> from, float factor, const Target& to) {
  if (to.columns == 0) return;
  switch (to.element) {
    case Element::float32: return write_as<float>(from, factor, to);
    case Element::float16: return write_as<hwy::float16_t>(from, factor, to);
    case Element::bfloat16: return write_as<hwy::bfloat16_t>(from, factor, to);
  }
}

}  // namespace tuned::HWY_NAMESPACE
