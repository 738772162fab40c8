// One run of a rowwise formula on one element.
//
// The body stays a function of single elements. A row gets one pass for each reduction, with the
// earlier ones known, and a last one for the results. After inlining, a pass keeps only the
// arithmetic that it needs.
//
// Derivatives take one more pass for each reduction. Tangents go from the first to the last.
// Gradients go back, along the slope of
//     loss = sum of gradient[r] * result[r] + sum of rate[k] * term[k]
// where rate[k] is the row's sum of the slope by reduction k, and later rates are known by then.
#pragma once

#include <cstdint>

#include <opwright/formula/known_row.hpp>
#include <opwright/formula/slope.hpp>
#include <opwright/kernel/gpu_runtime.hpp>

OPWRIGHT_BEGIN_DETAIL

OPWRIGHT_OUT_OF_LINE inline void blame_formula(const char* message) { blame_kernel({message}); }

/// Where the formula keeps the rules, the compiler sees that and drops the call.
OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD void require_of_formula(bool holds, const char* message) {
  if (holds) return;
#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  OPWRIGHT_DETAIL_FAIL_ON_DEVICE(message, "opwright", "OPWRIGHT_ROWWISE");
#else
  blame_formula(message);
#endif
}

/// Where a CPU stores an element's costly values, such as a softmax's `exp`, for later passes.
struct KeptValues {
  static constexpr int kMost = 2;

  void* first = nullptr;
  int64_t stride = 0;  // To the element's next value.
  int passes = 0;      // These first passes store what the body computes before their reduction.
  int storing = -1;    // The one that is running, if it is among them.
};

class Pass {
 public:
  /// The `wanted` reduction of the last pass.
  static constexpr int kLast = -1;

  template <class Acc>
  struct Reduced {
    Slope<Acc> slope;  // First, as in a Dual.
    Acc value;
  };

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Pass(const KnownRow& row, bool is_single, Goal goal,
                                          int wanted, KeptValues kept = {})
      : row_(&row), kept_(kept), wanted_(wanted), goal_(goal), is_single_(is_single) {}

  // The body calls these.

  /// Takes an element's term of the next reduction, and gives the reduction.
  template <class Acc>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Reduced<Acc> reduce(Reducer reducer, Acc term,
                                                         Slope<Acc> slope) {
    // No function can tell where a branch ends: `c ? f(a) : f(b)` calls it as `f(c ? a : b)` does.
    require_of_formula(!has_branched_,
                       "a reduction lies in or behind a branch on an element, so some elements "
                       "might not reach it. Use ow::where in place of that `if` or `?:`");
    require_of_formula(count_ < kMostReductions,
                       "a formula has at most 8 reductions. Split it into two ops, or write it "
                       "with ctx.for_each_row");
    const int k = count_++;
    const auto value = static_cast<Acc>(row_->values[k]);
    const auto rate = static_cast<Acc>(row_->rates[k]);
    const Acc part = reducer < Reducer::amax ? Acc(1) : select(term == value, Acc(1), Acc(0));
    if (k == wanted_) {
      reducer_ = reducer;
      term_ = {term, part};
    }
    if (goal_ == Goal::tangent) {
      if (k == wanted_) slope_ = (slope * Slope<Acc>::unless_zero(part)).template as<double>();
      return {Slope<Acc>::unless_zero(rate), value};
    }
    if (goal_ == Goal::gradient && k > wanted_) {
      slope_ =
          (slope_.as<Acc>() + slope * Slope<Acc>::unless_zero(rate * part)).template as<double>();
    }
    return {either(goal_ == Goal::gradient && k == wanted_, Slope<Acc>{1, 1}, {}), value};
  }

  /// `product`, which no compiler can fuse with a later addition, since it cannot know what this
  /// one adds. So all passes round alike: `x * s` less its maximum is 0, and ties are found again.
  template <class Acc>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Acc rounded(Acc product) const {
    return product + static_cast<Acc>(row_->negative_zero);
  }

  /// `compute()`, or what it gave for this element in an earlier pass.
  template <class Acc, class Compute>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Acc kept(const Compute& compute) {
    if (count_ >= kept_.passes || kept_count_ == KeptValues::kMost) return compute();
    Acc& place = static_cast<Acc*>(kept_.first)[kept_count_++ * kept_.stride];
    return count_ == kept_.storing ? place = compute() : place;
  }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD void note_branch() { has_branched_ = true; }

  /// Whether the formula computes in float, and not in double.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD bool is_single() const { return is_single_; }

  // These say what the body did.

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD bool has_branched() const { return has_branched_; }
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD int reductions() const { return count_; }
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Reducer reducer() const { return reducer_; }
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD double share() const { return row_->share; }

  /// The wanted reduction's term, and whether it takes part in the derivative.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD RowTerm term() const { return term_; }

  /// The tangent of that term, or for a gradient the slope of the loss through later reductions.
  template <class Acc>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Slope<Acc> slope() const {
    return slope_.as<Acc>();
  }

 private:
  const KnownRow* row_;
  KeptValues kept_;
  RowTerm term_{};
  Slope<double> slope_;
  int wanted_;
  int count_ = 0;
  int kept_count_ = 0;
  Goal goal_;
  Reducer reducer_ = Reducer::sum;
  bool is_single_;
  bool has_branched_ = false;
};

/// The pass of an elementwise formula.
struct NoPass {};

/// Leads from a number back to its pass. That of a constant is empty.
struct Trail {
  /// For an element of a tensor.
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Trail of(Pass& pass) { return {&pass, true}; }
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static Trail of(NoPass /*pass*/) { return {}; }

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Trail operator|(Trail other) const {
    return {pass != nullptr ? pass : other.pass, varies || other.varies};
  }

  template <class Acc>
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD Acc rounded(Acc product) const {
    return pass != nullptr ? pass->rounded(product) : product;
  }

  Pass* pass = nullptr;
  bool varies = false;  // Along the row.
};

/// A number of an elementwise formula needs none.
struct NoTrail {
  NoTrail() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD NoTrail(Trail /*trail*/) {}

  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD NoTrail operator|(NoTrail /*other*/) const { return {}; }
  OPWRIGHT_DETAIL_INLINE OPWRIGHT_HD static auto rounded(auto product) { return product; }
};

OPWRIGHT_END_DETAIL
