// Shape functions. One runs once, when its op is defined, and leaves formulas that every host
// evaluates with its own kind of size.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_NAMESPACE

inline namespace OPWRIGHT_DETAIL_RELEASE {
class Dims;
}

namespace detail {

/// What comparing two Dims gives. It is no bool, so a shape function cannot branch on it.
struct Condition {
  std::string postfix;  // A formula, and then how it compares to zero.
};

}  // namespace detail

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
  friend detail::Condition operator==(const Dim& a, const Dim& b) { return (a - b).is("=="); }
  friend detail::Condition operator>=(const Dim& a, const Dim& b) { return (a - b).is(">="); }
  friend detail::Condition operator<=(const Dim& a, const Dim& b) { return b >= a; }
  friend detail::Condition operator>(const Dim& a, const Dim& b) { return a >= b + 1; }
  friend detail::Condition operator<(const Dim& a, const Dim& b) { return b > a; }
  friend detail::Condition operator!=(const Dim& a, const Dim& b) {
    return Dim(a - b, b - a, ">") > 0;
  }

  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);

 private:
  friend Dims;

  explicit Dim(std::string_view name) : postfix_(name) {}
  Dim(const Dim& a, const Dim& b, const char* operation)
      : postfix_(detail::concat({a.postfix_, " ", b.postfix_, " ", operation})) {}

  detail::Condition is(const char* relation) const {
    return {detail::concat({postfix_, " ", relation})};
  }

  std::string postfix_;
};

/// The smaller of two sizes.
inline Dim min(const Dim& a, const Dim& b) { return {a, b, "<"}; }

/// The larger of two sizes.
inline Dim max(const Dim& a, const Dim& b) { return {a, b, ">"}; }

inline namespace OPWRIGHT_DETAIL_RELEASE {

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
      if (!entry->is_condition && entry->name == name) return entry->dim;
    }
    last_ = new Entry{last_, std::string(name), Dim(name)};
    return last_->dim;
  }

  /// Refuses, with `message`, a call whose sizes do not meet a comparison.
  ///
  ///     d.require(d["heads"] % d["kv_heads"] == 0, "heads must divide by kv_heads");
  void require(const detail::Condition& condition, std::string_view message) {
    last_ = new Entry{last_, std::string(message), Dim(condition.postfix), /*is_condition=*/true};
  }

  /// Calls `visit(name, formula)` for each size that was assigned.
  template <class Visit>
  void for_each_formula(const Visit& visit) const {
    for (const Entry* entry = last_; entry != nullptr; entry = entry->previous) {
      if (entry->is_condition || entry->dim.postfix_ == entry->name) continue;
      visit(entry->name, entry->dim.postfix_);
    }
  }

  /// Calls `visit(message, formula)` for each condition, in the order of `require`.
  template <class Visit>
  void for_each_condition(const Visit& visit) const {
    visit_conditions(last_, visit);
  }

 private:
  // A linked list, because one expression holds several references at once.
  struct Entry {
    Entry* previous;
    std::string name;
    Dim dim;
    bool is_condition = false;  // Its name is then the message.
  };

  template <class Visit>
  static void visit_conditions(const Entry* last, const Visit& visit) {
    if (last == nullptr) return;
    visit_conditions(last->previous, visit);
    if (last->is_condition) visit(last->name, last->dim.postfix_);
  }

  Entry* last_ = nullptr;
};

}  // namespace OPWRIGHT_DETAIL_RELEASE

OPWRIGHT_END_NAMESPACE
