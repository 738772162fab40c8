// A row of work that many lanes share, the same on every device.
#pragma once

#include <cstdint>
#include <type_traits>

#include <opwright/kernel/combine.hpp>
#include <opwright/kernel/cpu_row.hpp>
#include <opwright/kernel/cuda_row.hpp>
#include <opwright/kernel/row_memory.hpp>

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
  template <class Function>
  using Term = detail::TermOf<Function, int64_t>;

 public:
  /// Made by opwright.
  OPWRIGHT_HD Row(int64_t index, detail::RowMemory& memory, detail::CpuRow cpu, int lanes = 0)
      : index_(index), memory_(&memory), cpu_(cpu), lanes_(lanes) {}

  /// Which row this is.
  OPWRIGHT_HD int64_t index() const { return index_; }

  /// Uninitialised memory for `count` elements, which all loops of this row share and no other row
  /// sees. On a GPU it is shared memory. A row has 4096 bytes for all its calls together.
  ///
  ///     float* tile = row.local<float>(256);
  template <class T>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD T* local(int64_t count) const {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= detail::RowMemory::kAlignment,
                  "opwright: row.local holds plain data, aligned to at most 16 bytes");
    return memory_->take<T>(own_block(), count);
  }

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
    return reduce(n, acc_t<Term<Function>>{}, f, detail::Plus());
  }

  /// The largest `f(j)`, or NaN if one is. With none, it is minus infinity or the least integer.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto max(int64_t n, const Function& f) const {
    using Value = detail::Common<Term<Function>>;
    return reduce(n, detail::Larger::kNeutral<Value>, f, detail::Larger());
  }

  /// The smallest `f(j)`, or NaN if one is. With none, it is infinity or the greatest integer.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto min(int64_t n, const Function& f) const {
    using Value = detail::Common<Term<Function>>;
    return reduce(n, detail::Smaller::kNeutral<Value>, f, detail::Smaller());
  }

  /// The largest `f(j)` and the first `j` that has it. A NaN counts as largest. With none, the
  /// value is that of `max`, and the index is 0.
  ///
  ///     const auto [value, at] = row.argmax(n, [&](int64_t j) { return x(r, j); });
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto argmax(int64_t n, const Function& f) const {
    return first_best<detail::Larger>(n, f);
  }

  /// The smallest `f(j)` and the first `j` that has it. A NaN counts as smallest. With none, the
  /// value is that of `min`, and the index is 0.
  template <class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto argmin(int64_t n, const Function& f) const {
    return first_best<detail::Smaller>(n, f);
  }

  /// Combines `start`, once, with every `f(j)`. `combine(a, b)` must not mind their order or
  /// grouping, which are the same from run to run. The values are numbers or plain structs.
  template <class Start, class Function, class Combine>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto reduce(int64_t n, Start start, const Function& f,
                                               const Combine& combine) const {
    const auto first = detail::first_value<detail::Combined<Start, Term<Function>, Combine>>(start);
    OPWRIGHT_DETAIL_IN_LANES(reduce(n, first, f, combine));
  }

  /// Calls `write(j, total)` with the combination of `start`, `f(0)`, ..., `f(j)`, and returns that
  /// of all. The order is kept, but `combine(a, b)` must not mind the grouping.
  template <class Start, class Function, class Combine, class Write>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto scan(int64_t n, Start start, const Function& f,
                                             const Combine& combine, const Write& write) const {
    const auto first = detail::first_value<detail::Combined<Start, Term<Function>, Combine>>(start);
    OPWRIGHT_DETAIL_IN_LANES(scan(n, first, f, combine, write));
  }

  /// Calls `write(j, total)` with the running sums of `f(j)`, and returns the whole sum.
  template <class Function, class Write>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto scan(int64_t n, const Function& f,
                                             const Write& write) const {
    return scan(n, acc_t<Term<Function>>{}, f, detail::Plus(), write);
  }

 private:
  template <class Order, class Function>
  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD auto first_best(int64_t n, const Function& f) const {
    using Value = detail::Common<Term<Function>>;
    const auto indexed = [&](int64_t j) OPWRIGHT_DETAIL_THIN { return Indexed<Value>{f(j), j}; };
    return reduce(n, Indexed<Value>{Order::template kNeutral<Value>, 0}, indexed,
                  detail::FirstBest<Order>());
  }

  OPWRIGHT_DETAIL_FLAT OPWRIGHT_HD detail::RowMemory::Block& own_block() const {
    OPWRIGHT_DETAIL_IN_LANES(own_block());
  }

  int64_t index_;
  detail::RowMemory* memory_;
  [[maybe_unused]] detail::CpuRow cpu_;
  [[maybe_unused]] int lanes_;  // On a GPU.
};

OPWRIGHT_END_NAMESPACE

#undef OPWRIGHT_DETAIL_IN_LANES
