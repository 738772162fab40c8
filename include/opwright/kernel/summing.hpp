// How a `summed` tensor is summed: the memory for its sums, who adds where, and the one rounding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <opwright/kernel/grid.hpp>
#include <opwright/kernel/summed_view.hpp>
#include <opwright/kernel/wrapped_host.hpp>
#include <opwright/math/functions.hpp>
#include <opwright/types/device.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Cuts each CPU loop into one piece for each thread, and gives each piece a copy of the sums.
class SummingHost final : public WrappedHost {
 public:
  explicit SummingHost(const opwright_host& host) : WrappedHost(host, watches_rows(host)) {}

 private:
  /// Gives this thread a copy for a while.
  class OwnCopy {
   public:
    explicit OwnCopy(int copy) : earlier_(std::exchange(own_copy, copy)) {}
    OwnCopy(const OwnCopy&) = delete;
    OwnCopy& operator=(const OwnCopy&) = delete;
    ~OwnCopy() { own_copy = earlier_; }

   private:
    int earlier_;
  };

  struct Loop {
    static void run_pieces(void* self, int64_t first, int64_t last) {
      const auto& loop = *static_cast<const Loop*>(self);
      for (int64_t piece = first; piece < last; ++piece) {
        const OwnCopy copy(static_cast<int>(piece) + 1);
        loop.task(loop.data, loop.start(piece), loop.start(piece + 1));
      }
    }

    int64_t start(int64_t piece) const { return start_of_piece(piece, pieces, count); }

    int64_t count;
    int64_t pieces;
    opwright_task task;
    void* data;
  };

  int parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    // Only the kernel's own thread hands out copies, and only for one loop at a time.
    if (own_copy == 0 || is_in_loop_) {
      task(data, 0, count);
      return 0;
    }
    Loop loop{count, opwright::min(count / grain, lent().thread_count(lent().self)), task, data};
    is_in_loop_ = true;
    const int status = WrappedHost::parallel_for(loop.pieces, 1, &Loop::run_pieces, &loop);
    is_in_loop_ = false;
    return status;
  }

  OwnCopy of_kernel_{1};
  bool is_in_loop_ = false;
};

template <class Sum>
struct ClearSums {
  OPWRIGHT_HD void operator()(int64_t i) const { sums[i] = Sum(0); }

  Sum* sums;
};

/// Adds all copies of the sums to the tensor.
template <class T, class Sum>
struct RoundSums {
  OPWRIGHT_HD void operator()(int64_t i) const {
    auto total = Sum(acc_t<T>(tensor[i]));
    for (int copy = 0; copy < copy_count; ++copy) total += sums[copy * copy_step + i];
    tensor[i] = T(total);
  }

  T* tensor;
  const Sum* sums;
  int64_t copy_step;
  int copy_count;
};

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The steps before and after a kernel's body.
struct Summing {
  /// `room` is how many elements its sums may have before they outweigh the call's own work.
  template <class Context, class T, size_t Rank>
  static void start(const Context& ctx, SummedView<T, Rank>& view, int64_t room) {
    constexpr int64_t kAlwaysRoom = 1U << 16U;
    constexpr int64_t kMostOnGpu = 32;
    constexpr int64_t kCacheLine = 8;
    Sums<T>& sums = view.sums_;
    const int64_t size = view.numel();
    const int64_t fitting = opwright::max(room, kAlwaysRoom) / opwright::max(size, 1);
    if (fitting < 2) {
      // It is most of the call, so its elements get few terms, and threads seldom meet at one.
      if constexpr (std::is_same_v<T, acc_t<T>>) {
        sums.shared = view.data();
      } else {
        sums.shared = zeros<acc_t<T>>(ctx, size);
      }
      return;
    }
    const int64_t useful = Context::device == Device::cpu ? ctx.thread_count() + 1 : kMostOnGpu;
    sums.copy_count = static_cast<int>(opwright::min(fitting, useful));
    sums.copy_step = (size + kCacheLine - 1) / kCacheLine * kCacheLine;
    sums.copies = zeros<LongSum<T>>(ctx, sums.copy_count * sums.copy_step);
  }

  template <class Context, class T, size_t Rank>
  static void finish(const Context& ctx, const SummedView<T, Rank>& view) {
    const Sums<T>& sums = view.sums_;
    if (sums.copies != nullptr) {
      const RoundSums<T, LongSum<T>> round{view.data(), sums.copies, sums.copy_step,
                                           sums.copy_count};
      ctx.parallel_for(view.numel(), round, kGrain / sums.copy_count + 1);
    } else if constexpr (!std::is_same_v<T, acc_t<T>>) {
      ctx.parallel_for(view.numel(), RoundSums<T, acc_t<T>>{view.data(), sums.shared, 0, 1},
                       kGrain);
    }
  }

 private:
  static constexpr int64_t kGrain = 32768;

  template <class Sum, class Context>
  static Sum* zeros(const Context& ctx, int64_t count) {
    Sum* sums = ctx.template scratch<Sum>(count);
    ctx.parallel_for(count, ClearSums<Sum>{sums}, kGrain);
    return sums;
  }
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
