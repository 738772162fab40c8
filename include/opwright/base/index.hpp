// Finds descriptions by name or by address.
#pragma once

#include <cstddef>

#include <opwright/base/sequence.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// Pointers, sorted by a key. It owns neither them nor the text of a key, and compiles in a
/// fraction of the time of a std::map.
template <class Key, class T>
class Index {
 public:
  struct Item {
    Key key;
    T* value;
  };

  const Item* begin() const { return items_.begin(); }
  const Item* end() const { return items_.end(); }

  /// Null if nothing has that key.
  OPWRIGHT_GLUE T* find(Key key) const {
    const size_t at = position(key);
    return at < items_.size() && items_[at].key == key ? items_[at].value : nullptr;
  }

  /// Adds a value, or replaces the one that has this key.
  OPWRIGHT_COLD void set(Key key, T* value) {
    const size_t at = position(key);
    if (find(key) == nullptr) {
      items_.push_back({});
      for (size_t i = items_.size() - 1; i > at; --i) items_[i] = items_[i - 1];
    }
    items_[at] = {key, value};
  }

 private:
  /// The number of smaller keys.
  size_t position(Key key) const {
    size_t low = 0;
    for (size_t high = items_.size(); low < high;) {
      const size_t middle = low + (high - low) / 2;
      if (items_[middle].key < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  Sequence<Item> items_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
