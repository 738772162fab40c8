// The check of each index in a debug build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include <opwright/base/error.hpp>
#include <opwright/kernel/gpu_runtime.hpp>
#include <opwright/kernel/loop_scope.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Names a view in messages. It holds its text, since device code cannot follow a host's pointer.
class ViewLabel {
 public:
  ViewLabel() = default;

  ViewLabel(std::string_view op, std::string_view argument) {
    op.copy(op_, kLongest);
    argument.copy(argument_, kLongest);
  }

  /// `index` has one entry per size, or is one flat index.
  OPWRIGHT_HD void check(const int64_t* index, size_t count, const int64_t* sizes,
                         size_t rank) const {
#ifndef OPWRIGHT_DETAIL_DEVICE_PASS
    // A view without a name may be of the body's own memory.
    if (argument_[0] != 0 && BodyWatch::current != nullptr)
      BodyWatch::current->note_element(argument_);
#endif
    int64_t elements = 1;
    for (size_t d = 0; d != rank; ++d) elements *= sizes[d];
    for (size_t d = 0; d != count; ++d) {
      const int64_t end = count == rank ? sizes[d] : elements;
      if (index[d] < 0 || index[d] >= end) refuse(index, count, sizes, rank);
    }
  }

 private:
  static constexpr size_t kLongest = 39;

#ifdef OPWRIGHT_DETAIL_DEVICE_PASS
  __device__ OPWRIGHT_OUT_OF_LINE void refuse(const int64_t* index, size_t count,
                                              const int64_t* sizes, size_t rank) const {
    const auto print = [](const char* before, const int64_t* items, size_t length) {
      printf("%s[", before);
      for (size_t d = 0; d != length; ++d) printf(d == 0 ? "%lld" : ", %lld", 0LL + items[d]);
    };
    printf("%s: %s", op_, argument_[0] != 0 ? argument_ : "a view");
    print(": the index ", index, count);
    print("] is outside the shape ", sizes, rank);
    printf("]\n");
    OPWRIGHT_DETAIL_FAIL_ON_DEVICE("an index is out of bounds", argument_, op_);
  }
#else
  [[noreturn]] OPWRIGHT_OUT_OF_LINE void refuse(const int64_t* index, size_t count,
                                                const int64_t* sizes, size_t rank) const {
    const auto text = [](const int64_t* items, size_t length) {
      std::string list;
      for (size_t d = 0; d != length; ++d) append_item(list, {items[d]});
      return list;
    };
    blame_kernel({argument_[0] != 0 ? argument_ : "a view", ": the ", count == rank ? "" : "flat ",
                  "index [", text(index, count), "] is outside the shape [", text(sizes, rank),
                  "]"});
  }
#endif

  // NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
  char op_[kLongest + 1]{};  // On the CPU, the host names the op.
  char argument_[kLongest + 1]{};
  // NOLINTEND(modernize-avoid-c-arrays)
};

OPWRIGHT_END_DETAIL
