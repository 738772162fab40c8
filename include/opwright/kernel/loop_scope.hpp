// The border between a kernel's body and its loops. On a GPU, only the loops reach the tensors, and
// only the body reaches the CPU's memory. A debug build and the checker hold a CPU to that too.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <opwright/abi.h>
#include <opwright/base/error.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr const char* kCapturesObject =
    "a loop captures an object, such as a std::vector, whose memory a GPU cannot read. Capture the "
    "pointer from ctx.on_device(values), or take a std::array";

inline constexpr const char* kOutsideLoopAdvice =
    " outside a loop, where a GPU's memory is out of reach. Use it inside parallel_for or "
    "for_each_row. A kernel that is only for the CPU is an OPWRIGHT_CPU_KERNEL";

/// Only such a file is ever built for a GPU. In any other, a kernel that runs no loop is taken to
/// be meant for the CPU, and a loop may capture what it likes.
constexpr bool is_gpu_file(std::string_view file) {
  return file.ends_with(".cu") || file.ends_with(".cuh");
}

/// Watches the body of a kernel in a debug build, on its own thread and outside its loops.
class BodyWatch {
 public:
  static inline constinit thread_local BodyWatch* current = nullptr;

  BodyWatch(bool is_on, bool is_for_gpu)
      : earlier_(std::exchange(current, is_on ? this : nullptr)), is_for_gpu_(is_for_gpu) {}
  BodyWatch(const BodyWatch&) = delete;
  BodyWatch& operator=(const BodyWatch&) = delete;
  ~BodyWatch() { current = earlier_; }

  OPWRIGHT_OUT_OF_LINE void note_element(const char* view) {
    if (used_.empty()) used_ = view;
    if (is_for_gpu_ || has_looped_) blame();
  }

  OPWRIGHT_OUT_OF_LINE void note_loop(bool is_plain) {
    if (!used_.empty()) blame();
    if (is_for_gpu_ && !is_plain) blame_kernel({kCapturesObject});
    has_looped_ = true;
  }

 private:
  void blame() const { blame_kernel({"the body uses an element of ", used_, kOutsideLoopAdvice}); }

  BodyWatch* earlier_;
  bool is_for_gpu_;
  bool has_looped_ = false;
  std::string used_;
};

/// For device code. Only there is a lambda of nvcc's what its source says.
template <class Body>
OPWRIGHT_HD void require_plain_captures() {
#if defined(OPWRIGHT_DETAIL_DEVICE_PASS) || !defined(__NVCC__)
  static_assert(
      std::is_trivially_copyable_v<Body>,
      "opwright: a loop captures an object, such as a std::vector, whose memory a GPU "
      "cannot read. Capture the pointer from ctx.on_device(values), or take a std::array");
#endif
}

/// Tells a host that watches loops when something begins, and at its own end that it has ended.
class LoopNotice {
 public:
  LoopNotice(const opwright_host& host, opwright_loop_event start, opwright_loop_event end)
      : host_(host), end_(end) {
    tell(start);
  }
  LoopNotice(const LoopNotice&) = delete;
  LoopNotice& operator=(const LoopNotice&) = delete;
  ~LoopNotice() { tell(end_); }

 private:
  void tell(opwright_loop_event event) const {
    if (OPWRIGHT_HAS_FIELD(&host_, opwright_host, watch_loop) && host_.watch_loop != nullptr) {
      host_.watch_loop(host_.self, event);
    }
  }

  const opwright_host& host_;
  opwright_loop_event end_;
};

/// Lasts as long as a loop on the CPU.
class LoopScope {
 public:
  template <class Body>
  LoopScope(const opwright_host& host, const Body& /*body*/)
      : notice_(host, kIsPlain<Body> ? OPWRIGHT_LOOP_BEGINS : OPWRIGHT_LOOP_BEGINS_WITH_OBJECTS,
                OPWRIGHT_LOOP_ENDS) {
    if (body_ != nullptr) body_->note_loop(kIsPlain<Body>);
    BodyWatch::current = nullptr;
  }
  LoopScope(const LoopScope&) = delete;
  LoopScope& operator=(const LoopScope&) = delete;
  ~LoopScope() { BodyWatch::current = body_; }

 private:
  template <class Body>
#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
  static constexpr bool kIsPlain = true;  // Or else the device code does not compile.
#else
  static constexpr bool kIsPlain = std::is_trivially_copyable_v<Body>;
#endif

  LoopNotice notice_;
  BodyWatch* body_ = BodyWatch::current;
};

OPWRIGHT_END_DETAIL
