// The view of a `summed` tensor, and the sums that it adds to.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/kernel/atomic.hpp>
#include <opwright/kernel/gpu_runtime.hpp>
#include <opwright/kernel/view.hpp>
#include <opwright/signature/type.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The copy of the sums that only this CPU thread adds to. All threads share copy 0.
inline constinit thread_local int own_copy = 0;

/// It stays the same throughout a loop, so the compiler may ask once for all its terms.
OPWRIGHT_DETAIL_ASKED_ONCE inline int copy_of_this_thread() noexcept { return own_copy; }

/// Where the terms of one tensor go. Exactly one of the two pointers is set.
template <class T>
struct Sums {
  using Acc = acc_t<T>;
  using Wide = LongSum<T>;

  OPWRIGHT_HD void add(int64_t index, Acc term) const {
    OPWRIGHT_DETAIL_ON_DEVICE(return add_on_gpu(index, term), return add_on_cpu(index, term));
  }

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
  __device__ void add_on_gpu(int64_t index, Acc term) const {
    if (copies == nullptr) {
      update_atomically(shared[index], term, Plus());
    } else {
      update_atomically(copies[blockIdx.x % copy_count * copy_step + index], Wide(term), Plus());
    }
  }
#endif

  void add_on_cpu(int64_t index, Acc term) const {
    const int copy = copy_of_this_thread();
    if ((copy == 0) | (copy >= copy_count)) return add_atomically(shared, copies, index, term);
    add_in_turn(copies[copy * copy_step + index], Wide(term));
  }

  /// Inlined, its loops would keep the compiler from simplifying the caller's.
  OPWRIGHT_DETAIL_NO_INLINE static void add_atomically(Acc* shared, Wide* first_copy, int64_t index,
                                                       Acc term) {
    if (first_copy == nullptr) {
      update_atomically(shared[index], term, Plus());
    } else {
      update_atomically(first_copy[index], Wide(term), Plus());
    }
  }

  /// A row promises the compiler that its calls are independent. Two may add to one sum, though,
  /// and `volatile` keeps them out of one vector.
  template <class Number>
  static void add_in_turn(Number& sum, Number term) {
    volatile Number& place = sum;
    place = place + term;
  }

  static void add_in_turn(complex<double>& sum, complex<double> term) {
    auto* parts = reinterpret_cast<double*>(&sum);
    add_in_turn(parts[0], term.real());
    add_in_turn(parts[1], term.imag());
  }

  Acc* shared = nullptr;  // One sum for each element.
  Wide* copies = nullptr;
  int64_t copy_step = 0;
  int copy_count = 0;
};

/// An element of a `summed` tensor.
template <class T>
class SummedElement {
 public:
  OPWRIGHT_HD SummedElement(const Sums<T>& sums, int64_t index) : sums_(sums), index_(index) {}

  OPWRIGHT_HD void operator+=(acc_t<T> term) const { sums_.add(index_, term); }

  // The sum is known only once the kernel has ended.
  template <class Value>
  // NOLINTNEXTLINE(misc-unconventional-assign-operator): it only refuses.
  OPWRIGHT_HD void operator=(Value&& /*value*/) {
    static_assert(kNever<Value>, "opwright: a summed tensor has only +=. It cannot be assigned to");
  }

  template <class Value>
    requires(kDType<Value> != OPWRIGHT_NO_DTYPE)
  OPWRIGHT_HD operator Value() const {  // NOLINT(google-explicit-constructor)
    static_assert(kNever<Value>, "opwright: a summed tensor has only +=. It cannot be read");
    return {};
  }

 private:
  Sums<T> sums_;
  const int64_t index_;  // So no implicit assignment outranks the one above.
};

OPWRIGHT_END_DETAIL

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {
OPWRIGHT_DETAIL_BEGIN_VIEWS

/// A View whose elements can only be added to.
template <class T, size_t Rank>
class OPWRIGHT_VISIBLE SummedView : View<T, Rank> {
  using Tensor = View<T, Rank>;

 public:
  using Tensor::Tensor;
  using typename Tensor::element_type;
  using typename Tensor::value_type;

  using Tensor::numel;
  using Tensor::rank;
  using Tensor::size;
  using Tensor::stride;
#ifdef OPWRIGHT_DEBUG
  using Tensor::label;
#endif

  /// The element at one index per dimension.
  template <class... Index>
  OPWRIGHT_HD SummedElement<T> operator()(Index... index) const {
    return {sums_, &Tensor::operator()(index...) - Tensor::data()};
  }

  /// The element at a flat index in row-major order.
  OPWRIGHT_HD SummedElement<T> operator[](int64_t index) const {
    return {sums_, &Tensor::operator[](index) - Tensor::data()};
  }

 protected:
  using Tensor::set_size;

 private:
  friend struct detail::Summing;

  Sums<T> sums_;
};

OPWRIGHT_DETAIL_END_VIEWS
}  // namespace detail
OPWRIGHT_END_NAMESPACE
