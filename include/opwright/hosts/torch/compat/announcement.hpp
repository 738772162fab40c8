// Speaks to the Python of this process, if there is one, without linking to it. It uses only the
// limited API, which is all that Windows' python3.dll has, and none of PyTorch's headers.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include <opwright/base/platform.hpp>

OPWRIGHT_BEGIN_DETAIL

inline bool python_is_running() {
  auto* const is_initialized = python_symbol<int()>("Py_IsInitialized");
  return is_initialized != nullptr && is_initialized() != 0;
}

inline bool is_thread_of_python() {
  return python_is_running() &&
         python_symbol<void*()>("PyGILState_GetThisThreadState")() != nullptr;
}

/// Tells Python that this binary has been loaded.
///
/// torch.compile's caches on disk know an op only by its name, so their key must show the build.
/// That key has `torch.compiler.config.cache_key_tag`, whose value belongs to the user and to one
/// thread. So a property takes its place, which appends the builds to whatever it is.
class Announcement {
 public:
  using Describe = std::string (*)();

  /// `builds` gives the text for the key, each time that it is read. Python runs only once the
  /// loader has returned: in a static initialiser it could deadlock.
  static void start(Describe builds) {
    if (!python_is_running()) return;
    describe = builds;
    is_due = true;
    python_symbol<int(int (*)(void*), void*)>("Py_AddPendingCall")(&on_main_thread, nullptr);
  }

  /// Extends the key at once. The main thread may be waiting for this one.
  static void finish() {
    if (!is_due || !is_thread_of_python()) return;
    const int state = python_symbol<int()>("PyGILState_Ensure")();
    if (loaded_module("torch") != nullptr && extend_tag()) is_due = false;
    report_error();
    python_symbol<void(int)>("PyGILState_Release")(state);
  }

 private:
  struct Release {
    void operator()(void* object) const { python_symbol<void(void*)>("Py_DecRef")(object); }
  };

  using Object = std::unique_ptr<void, Release>;

  /// Python's PyMethodDef, for a function of one argument.
  struct Method {
    const char* name;
    void* (*function)(void* self, void* argument);
    int flags = 8;  // METH_O
    const char* doc = nullptr;
  };

  static constexpr const char* kTag = "cache_key_tag";

  /// Calls a function of Python's that returns a new reference, or null after an error.
  template <class... Args>
  static Object call(const char* name, Args... arguments) {
    return Object(python_symbol<void*(Args...)>(name)(arguments...));
  }

  template <class... Args>
  static Object call_method(void* object, const char* name, const char* format, Args... arguments) {
    using CallMethod = void*(void*, const char*, const char*, ...);
    return Object(
        python_symbol<CallMethod>("PyObject_CallMethod")(object, name, format, arguments...));
  }

  /// Borrowed, or null.
  static void* loaded_module(const char* name) {
    void* modules = python_symbol<void*()>("PyImport_GetModuleDict")();
    return python_symbol<void*(void*, const char*)>("PyDict_GetItemString")(modules, name);
  }

  static void report_error() {
    if (python_symbol<void*()>("PyErr_Occurred")() == nullptr) return;
    python_symbol<void(void*)>("PyErr_WriteUnraisable")(nullptr);
  }

  /// A Library whose ops this binary has replaced must also turn to its own.
  static int on_main_thread(void* /*data*/) {
    finish();
    if (void* routes = loaded_module("opwright.hosts.torch.routes")) {
      call_method(routes, "notice_replacements", nullptr);
    }
    report_error();
    return 0;
  }

  /// `earlier` is the property of another binary, or null.
  static void* read_tag(void* earlier, void* config) noexcept {
    const Object tag = earlier != nullptr ? call_method(earlier, "fget", "O", config)
                                          : call_method(config, "__getattr__", "s", kTag);
    if (!tag) return nullptr;
    return python_symbol<void*(const char*, ...)>("PyUnicode_FromFormat")(
        "%S opwright:%s", tag.get(), describe().c_str());
  }

  static bool extend_tag() {
    static Method method{kTag, &read_tag};
    const Object config = call("PyImport_ImportModule", "torch.compiler.config");
    if (!config) return false;
    // Each of PyTorch's configurations has a class of its own.
    const Object type = call("PyObject_Type", config.get());
    const Object earlier = call("PyObject_GetAttrString", type.get(), kTag);
    python_symbol<void()>("PyErr_Clear")();
    const Object getter =
        call("PyCFunction_NewEx", &method, earlier.get(), static_cast<void*>(nullptr));
    const Object property = call_method(loaded_module("builtins"), "property", "O", getter.get());
    auto* const set = python_symbol<int(void*, const char*, void*)>("PyObject_SetAttrString");
    return property && set(type.get(), kTag, property.get()) == 0;
  }

  static inline Describe describe = nullptr;
  static inline std::atomic<bool> is_due = false;
};

OPWRIGHT_END_DETAIL
