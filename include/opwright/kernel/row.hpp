// A row of work that many lanes share, the same on every device.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <opwright/kernel/cpu_row.hpp>
#include <opwright/kernel/cuda_row.hpp>
#include <opwright/math/functions.hpp>

OPWRIGHT_BEGIN_DETAIL

template <class Function>
using ElementOf = std::remove_cvref_t<std::invoke_result_t<const Function&, int64_t>>;

/// What `combine` makes of `start` and an element.
template <class Start, class Function, class Combine>
using Combined =
    std::remove_cvref_t<std::invoke_result_t<const Combine&, Start, ElementOf<Function>>>;

struct Plus {
  template <class T>
  static constexpr T kNeutral = 0;

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const { return a + b; }
};

struct Larger {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const {
    return opwright::max(a, b);
  }
};

struct Smaller {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral = Limits::has_infinity ? Limits::infinity() : Limits::max();

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto operator()(auto a, auto b) const {
    return opwright::min(a, b);
  }
};

OPWRIGHT_END_DETAIL

#define OPWRIGHT_DETAIL_IN_LANES(...) \
  OPWRIGHT_DETAIL_ON_DEVICE(return detail::CudaRow(lanes_).__VA_ARGS__, return cpu_.__VA_ARGS__)

OPWRIGHT_BEGIN_NAMESPACE

/// One row of `ctx.for_each_row`. Its loops are shared by vector lanes on a CPU, and by the threads
/// of a warp or a block on a GPU, all of which run the row's body.
///
/// A loop calls `f(j)` once for each `j` below `n`, in any order and at the same time, so no call
/// may use what another writes. Later loops see it. Loops do not nest, and change no variable of
/// the body. A debug build and the test harness check these rules.
class OPWRIGHT_VISIBLE Row {
 public:
  /// Made by opwright.
  OPWRIGHT_HD Row(int64_t index, detail::CpuRow cpu, int lanes = 0)
      : index_(index), cpu_(cpu), lanes_(lanes) {}

  /// Which row this is.
  OPWRIGHT_HD int64_t index() const { return index_; }

  /// Calls `f(j)` for each `j` below `n`.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void each(int64_t n, const Function& f) const {
    OPWRIGHT_DETAIL_IN_LANES(each(n, f));
  }

  /// Calls `f()` once for the row. Every write outside a loop belongs here.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD void once(const Function& f) const {
    OPWRIGHT_DETAIL_IN_LANES(once(f));
  }

  /// The sum of `f(j)`, in `acc_t` of its type.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto sum(int64_t n, const Function& f) const {
    return reduce(n, acc_t<detail::ElementOf<Function>>{0}, f, detail::Plus());
  }

  /// The largest `f(j)`, or NaN if one is. With none, it is minus infinity or the least integer.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto max(int64_t n, const Function& f) const {
    using Value = detail::Common<detail::ElementOf<Function>>;
    return reduce(n, detail::Larger::kNeutral<Value>, f, detail::Larger());
  }

  /// The smallest `f(j)`, or NaN if one is. With none, it is infinity or the greatest integer.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto min(int64_t n, const Function& f) const {
    using Value = detail::Common<detail::ElementOf<Function>>;
    return reduce(n, detail::Smaller::kNeutral<Value>, f, detail::Smaller());
  }

  /// Combines `start`, once, with every `f(j)`. `combine(a, b)` must not mind their order or
  /// grouping, which are the same from run to run. The values are numbers or plain structs.
  template <class Start, class Function, class Combine>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto reduce(int64_t n, Start start, const Function& f,
                                               const Combine& combine) const {
    const auto first = as_value<detail::Combined<Start, Function, Combine>>(start);
    OPWRIGHT_DETAIL_IN_LANES(reduce(n, first, f, combine));
  }

  /// Calls `write(j, total)` with the combination of `start`, `f(0)`, ..., `f(j)`, and returns that
  /// of all. The order is kept, but `combine(a, b)` must not mind the grouping.
  template <class Start, class Function, class Combine, class Write>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto scan(int64_t n, Start start, const Function& f,
                                             const Combine& combine, const Write& write) const {
    const auto first = as_value<detail::Combined<Start, Function, Combine>>(start);
    OPWRIGHT_DETAIL_IN_LANES(scan(n, first, f, combine, write));
  }

  /// Calls `write(j, total)` with the running sums of `f(j)`, and returns the whole sum.
  template <class Function, class Write>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto scan(int64_t n, const Function& f,
                                             const Write& write) const {
    return scan(n, acc_t<detail::ElementOf<Function>>{0}, f, detail::Plus(), write);
  }

 private:
  template <class Value, class Start>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD static Value as_value(Start start) {
    static_assert(std::is_trivially_copyable_v<Value> && std::is_default_constructible_v<Value>,
                  "opwright: a row combines numbers, or plain structs of them");
    return static_cast<Value>(start);
  }

  int64_t index_;
  [[maybe_unused]] detail::CpuRow cpu_;
  [[maybe_unused]] int lanes_;  // On a GPU.
};

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_IN_LANES
