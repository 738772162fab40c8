// Says what the harness was doing if an op ends the process.
#pragma once

#include <c10/util/FunctionRef.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <string>

#include <opwright/base/config.hpp>
#ifndef _WIN32
#include <unistd.h>
#endif

OPWRIGHT_BEGIN_DETAIL
namespace harness {

#ifndef _WIN32
/// While it lives, a fatal signal prints the note and then takes its usual course.
class CrashNote {
 public:
  explicit CrashNote(const std::string& what) {
    note = "opwright: the process ends in " + what + "\n";
    struct sigaction action{};
    action.sa_handler = &print;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &before[i]);
  }
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote() { restore(); }

 private:
  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};

  static void restore() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before[i], nullptr);
  }

  static void print(int signal) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, note.data(), note.size());
    restore();
    std::raise(signal);
  }

  static inline std::string note;
  static inline std::array<struct sigaction, kSignals.size()> before{};
};
#endif

inline void naming_crashes([[maybe_unused]] const std::string& what,
                           c10::function_ref<void()> step) {
#ifndef _WIN32
  const CrashNote note(what);
#endif
  step();
}

}  // namespace harness
OPWRIGHT_END_DETAIL
