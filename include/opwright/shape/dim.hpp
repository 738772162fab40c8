// Shape functions. One runs once, when its op is defined, and leaves formulas that every host
// evaluates with its own kind of size.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_NAMESPACE

/// A symbolic size. It does not convert to an integer, so it cannot tie a compiled graph to one
/// shape. `/` and `%` round toward negative infinity, as in Python.
class Dim {
 public:
  /// A constant.
  Dim(std::integral auto size)  // NOLINT(google-explicit-constructor)
      : postfix_(detail::concat({size})) {}

  friend Dim operator+(const Dim& a, const Dim& b) { return {a, b, "+"}; }
  friend Dim operator-(const Dim& a, const Dim& b) { return {a, b, "-"}; }
  friend Dim operator*(const Dim& a, const Dim& b) { return {a, b, "*"}; }
  friend Dim operator/(const Dim& a, const Dim& b) { return {a, b, "/"}; }
  friend Dim operator%(const Dim& a, const Dim& b) { return {a, b, "%"}; }
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);

 private:
  friend class Dims;

  explicit Dim(std::string_view name) : postfix_(name) {}
  Dim(const Dim& a, const Dim& b, const char* operation)
      : postfix_(detail::concat({a.postfix_, " ", b.postfix_, " ", operation})) {}

  std::string postfix_;
};

/// The smaller of two sizes.
inline Dim min(const Dim& a, const Dim& b) { return {a, b, "<"}; }

/// The larger of two sizes.
inline Dim max(const Dim& a, const Dim& b) { return {a, b, ">"}; }

/// The dimensions and integer parameters of an op, by name, as a shape function sees them.
///
///     .shape([](Dims& d) { d["windows"] = (d["n"] - d["size"]) / d["step"] + 1; })
class Dims {
 public:
  Dims() = default;
  Dims(const Dims&) = delete;
  Dims& operator=(const Dims&) = delete;
  ~Dims() {
    while (last_ != nullptr) delete std::exchange(last_, last_->previous);
  }

  /// Read it to use a size; assign to it to define one.
  Dim& operator[](std::string_view name) {
    for (Entry* entry = last_; entry != nullptr; entry = entry->previous) {
      if (entry->name == name) return entry->dim;
    }
    last_ = new Entry{last_, std::string(name), Dim(name)};
    return last_->dim;
  }

  /// Calls `visit(name, formula)` for each size that was assigned.
  template <class Visit>
  void for_each_formula(const Visit& visit) const {
    for (const Entry* entry = last_; entry != nullptr; entry = entry->previous) {
      if (entry->dim.postfix_ != entry->name) visit(entry->name, entry->dim.postfix_);
    }
  }

 private:
  // A linked list, because one expression holds several references at once.
  struct Entry {
    Entry* previous;
    std::string name;
    Dim dim;
  };

  Entry* last_ = nullptr;
};

OPWRIGHT_END_NAMESPACE
