// The registry and ctx from several threads, under ThreadSanitizer.
#include <string>
#include <thread>
#include <vector>

#include "support.hpp"
#include "thread_host.hpp"

namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 15;

OPWRIGHT_KERNEL(count, (Out<int64_t, "", ow::zeroed> out, int64_t fail_from)) {
  ctx.parallel_for(
      64,
      [=](int64_t i) {
        ctx.check(i < fail_from, "told to fail");
        ow::atomic_add(out(), *ctx.template scratch<int64_t>(1) = 1);
      },
      1);
}

template <class Work>
void on_threads(const Work& work) {
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&work, thread] {
      for (int round = 0; round < kRounds; ++round) work(thread, round);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(Threads, DefineAndQueryAndEachHearOnlyTheirOwnErrors) {
  const size_t errors_before = ow::definition_errors().size();
  on_threads([](int thread, int round) {
    const std::string own = ow::detail::concat({"t", thread, "_", round});
    EXPECT_EQ(error_of([&] { ow::define(own, [](ow::Library& m) { m.def(count); }); }), "");
    EXPECT_TRUE(ow::find_op(own + "::count").has_value());
    EXPECT_GT(std::ssize(ow::ops()), round);

    EXPECT_ERROR("thrown", ow::define(own, [](ow::Library&) { throw ow::Error("thrown"); }));
    const std::string error =
        error_of([&] { ow::define(own, [](ow::Library& m) { m.def(count).strided(); }); });
    EXPECT_TRUE(error.starts_with(own + "::count") && error.find('\n') == std::string::npos)
        << error;
  });
  EXPECT_EQ(ow::definition_errors().size() - errors_before, 2U * kThreads * kRounds);
}

TEST(Threads, CallAnOpWhileItIsReplaced) {
  const auto replace = [] { ow::define("shared", [](ow::Library& m) { m.def(count); }); };
  replace();
  on_threads([&](int thread, int /*round*/) {
    if (thread == 0) return replace();
    const ow::detail::Op& op = op_named("shared::count");
    EXPECT_THAT(call(op, {"64"})[0].values<int64_t>(), ElementsAre(64));
    EXPECT_ERROR("told to fail", call(op, {"8"}));
  });
}

TEST(Threads, AnotherBinaryReadsWithoutTheLock) {
  ow::detail::Catalog reader(*opwright_registry_v1());
  on_threads([&](int thread, int round) {
    if (thread == 0) {
      reader.update();
      return;
    }
    ow::define(ow::detail::concat({"r", thread, "_", round}),
               [](ow::Library& m) { m.def(count).doc("text"); });
  });
  reader.update();
  EXPECT_EQ(reader.ops().size(), ow::ops().size());
}

}  // namespace
