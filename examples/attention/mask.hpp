// Which keys each query of attention sees, for all its kernels.
#pragma once

#include <cstdint>

#include <opwright/kernel.hpp>

namespace examples {

/// With `causal`, each `group` of adjacent queries is at one position, and sees the keys up to it.
/// The first is behind `past` keys, as those of a cache.
class Mask {
 public:
  Mask(int64_t keys, bool causal, int64_t group, int64_t past)
      : keys_(keys), group_(group), past_(causal && past < keys ? past : keys) {}

  /// How many keys a query sees. They are the first ones.
  OPWRIGHT_HD int64_t keys_of(int64_t query) const {
    return opwright::min(past_ + query / group_ + 1, keys_);
  }

  /// The first query that sees a key. All later ones do too.
  OPWRIGHT_HD int64_t first_query_of(int64_t key) const {
    return key > past_ ? (key - past_) * group_ : 0;
  }

  /// It is false for a key behind the last.
  OPWRIGHT_HD bool sees(int64_t query, int64_t key) const {
    return key < keys_ && first_query_of(key) <= query;
  }

 private:
  int64_t keys_;
  int64_t group_;
  int64_t past_;
};

}  // namespace examples
