// A host that stands between a kernel and the real one.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/abi.h>
#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Whether a host wants to run the rows itself, to check their rules.
inline bool watches_rows(const opwright_host& host) {
  return OPWRIGHT_HAS_FIELD(&host, opwright_host, watch_rows) && host.watch_rows != nullptr;
}

/// Passes on all that a `Context` asks of a host. A derived class replaces what it likes.
class WrappedHost {
 public:
  WrappedHost(const WrappedHost&) = delete;
  WrappedHost& operator=(const WrappedHost&) = delete;

  /// What the kernel is given.
  const opwright_host& lent() const { return lent_; }

 protected:
  explicit WrappedHost(const opwright_host& inner, bool lends_row_watch) : inner_(inner) {
    lent_.size = sizeof(lent_);
    lent_.self = this;
    lent_.stream = inner.stream;
    lent_.device_index = inner.device_index;
    lent_.thread_count = [](void* self) {
      const opwright_host& host = of(self).inner_;
      return host.thread_count(host.self);
    };
    lent_.parallel_for = [](void* self, int64_t count, int64_t grain, opwright_task task,
                            void* data) { return of(self).parallel_for(count, grain, task, data); };
    lent_.allocate = [](void* self, size_t bytes) { return of(self).allocate(bytes); };
    if (OPWRIGHT_HAS_FIELD(&inner, opwright_host, watch_loop) && inner.watch_loop != nullptr) {
      lent_.watch_loop = [](void* self, uint32_t event) {
        const opwright_host& host = of(self).inner_;
        host.watch_loop(host.self, event);
      };
    }
    if (lends_row_watch) {
      lent_.watch_rows = [](void* self, const opwright_row_work* work) { of(self).watch(*work); };
    }
  }
  ~WrappedHost() = default;

  virtual int parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) {
    return inner_.parallel_for(inner_.self, count, grain, task, data);
  }
  virtual void* allocate(size_t bytes) { return inner_.allocate(inner_.self, bytes); }
  virtual void watch(const opwright_row_work& work) { inner_.watch_rows(inner_.self, &work); }

 private:
  static WrappedHost& of(void* self) { return *static_cast<WrappedHost*>(self); }

  const opwright_host& inner_;
  opwright_host lent_{};
};

OPWRIGHT_END_DETAIL
