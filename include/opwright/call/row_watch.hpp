// Finds on a CPU the rows that would be wrong on a GPU, where many threads run each row's body.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <opwright/call/watched_call.hpp>
#include <opwright/kernel/wrapped_host.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Memory that must not change for a while.
class HeldStill {
 public:
  HeldStill(std::string name, const void* data, size_t bytes)
      : name_(std::move(name)), data_(static_cast<const char*>(data), bytes) {}

  const std::string& name() const { return name_; }
  size_t bytes() const { return data_.size(); }

  void remember() { copy_.assign(data_.begin(), data_.end()); }
  bool has_changed() const { return std::memcmp(copy_.data(), data_.data(), copy_.size()) != 0; }

 private:
  std::string name_;
  std::span<const char> data_;
  std::vector<char> copy_;
};

/// Runs the rows of one launch. A row takes turns between its body and its loops. The body may
/// change only its variables, which lie on the stack, and a loop only tensors and scratch memory.
/// So at each turn, this looks whether the other of the two has stayed as it was.
class RowWatch final : public WrappedHost {
 public:
  enum class Order : uint8_t { forwards, backwards };

  /// What a launch has shown.
  struct Seen {
    bool has_rows = false;
    bool has_used_atomics = false;
    std::string fault;
  };

  RowWatch(const opwright_host& host, const WatchedCall& call, Order order, Seen& seen)
      : WrappedHost(host, true), order_(order), seen_(seen) {
    for (const auto& [slot, tensor] : call.written()) {
      const std::span<std::byte> bytes = memory_of(tensor);
      memory_.emplace_back(slot.name(), bytes.data(), bytes.size());
    }
  }

 private:
  // Each turn compares all memory, so a large call has only its first turns watched.
  static constexpr size_t kMostBytes = size_t{1} << 26U;
  static constexpr int kFewestTurns = 16;

  int parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    ++parallel_loops_;
    const int status = WrappedHost::parallel_for(count, grain, task, data);
    --parallel_loops_;
    return status;
  }

  void* allocate(size_t bytes) override {
    void* block = WrappedHost::allocate(bytes);
    if (block == nullptr || parallel_loops_ > 0) return block;
    std::memset(block, WatchedCall::kMark, bytes);
    memory_.emplace_back(rows_ != nullptr ? "row.local" : "scratch memory", block, bytes)
        .remember();
    return block;
  }

  void watch(const opwright_row_work& work) override {
    // Rows that a worker starts are the CPU's alone.
    if (parallel_loops_ > 0) return work.task(work.data, 0, work.count);
    if (rows_ == nullptr) return run_rows(work);
    if (!is_in_loop_ && work.kind != OPWRIGHT_ROWS) return run_loop(work);
    found({"loops do not nest. Inside a loop or `once`, write a plain `for`"});
    work.task(work.data, 0, work.count);
  }

  void run_rows(const opwright_row_work& rows) {
    rows_ = &rows;
    *rows.has_used_atomics = 0;
    for (int64_t i = 0; i < rows.count; ++i) {
      start_turn_of_body();
      run_item(rows, i);
      end_turn_of_body();
    }
    seen_.has_rows = true;
    seen_.has_used_atomics = seen_.has_used_atomics || *rows.has_used_atomics != 0;
    rows_ = nullptr;
  }

  void run_loop(const opwright_row_work& loop) {
    end_turn_of_body();
    const std::string variables = variables_beside(loop);
    is_in_loop_ = true;
    for (int64_t i = 0; i < loop.count; ++i) run_item(loop, i);
    is_in_loop_ = false;
    if (variables_beside(loop) != variables) {
      found(
          {"a loop or `once` changes a variable of the body, but each thread of a GPU has its "
           "own. Get a value out of a loop with row.sum or row.reduce, or compute it in the body"});
    }
    start_turn_of_body();
  }

  void run_item(const opwright_row_work& work, int64_t i) const {
    const int64_t item = order_ == Order::forwards ? i : work.count - 1 - i;
    work.task(work.data, item, item + 1);
  }

  void start_turn_of_body() {
    is_watching_ = turns_ < kFewestTurns || watched_bytes_ < kMostBytes;
    if (!is_watching_) return;
    ++turns_;
    for (HeldStill& block : memory_) {
      block.remember();
      watched_bytes_ += block.bytes();
    }
  }

  void end_turn_of_body() {
    for (const HeldStill& block : memory_) {
      if (!is_watching_ || !block.has_changed()) continue;
      found({"the body writes to ", block.name(),
             " outside a loop, which each thread of a GPU would do. Put the write in row.once"});
    }
  }

  /// The stack from the body's caller to its loop, without the loop's result. All the functions
  /// there wait for the loop, so only the loop can change it.
  OPWRIGHT_DETAIL_UNSANITIZED std::string variables_beside(const opwright_row_work& loop) {
    std::string bytes;
    if (!is_watching_) return bytes;
    const auto result = reinterpret_cast<uintptr_t>(loop.result);
    for (const auto* byte = static_cast<const char*>(loop.stack); byte < rows_->stack; ++byte) {
      if (reinterpret_cast<uintptr_t>(byte) - result >= loop.result_bytes) bytes += *byte;
    }
    watched_bytes_ += bytes.size();
    return bytes;
  }

  void found(Pieces fault) {
    if (seen_.fault.empty()) seen_.fault = concat(fault);
  }

  Order order_;
  Seen& seen_;
  std::vector<HeldStill> memory_;
  std::atomic<int> parallel_loops_ = 0;
  const opwright_row_work* rows_ = nullptr;
  bool is_in_loop_ = false;
  bool is_watching_ = false;
  int turns_ = 0;
  size_t watched_bytes_ = 0;
};

/// Launches the call, and throws if a row breaks a rule. A kernel with rows runs twice: its results
/// must be the same if the rows, and the calls of each loop, run in the opposite order.
inline void launch_checking_rows(Frame& frame, const WatchedCall& call) {
  const Kernel& kernel = frame.kernel();
  if (call.device().has_stream || !kernel.has(OPWRIGHT_KERNEL_EVERY_DEVICE)) return call.launch();

  const auto refuse = [](Pieces rule) { blame_kernel({"a row breaks a rule: ", concat(rule)}); };
  RowWatch::Seen seen;
  const auto launch = [&](RowWatch::Order order) {
    const Frame::Wrapper watched = [&](const opwright_host& host) {
      frame.run_kernel(RowWatch(host, call, order, seen).lent());
    };
    frame.wrap_host(&watched);
    call.launch();
    frame.wrap_host(nullptr);
    if (!seen.fault.empty()) refuse({seen.fault});
  };

  launch(RowWatch::Order::forwards);
  if (!seen.has_rows) return;
  // What atomics give, and the last bits of a shared sum, depend on the order by right.
  const std::vector<WatchedTensor> written = call.written();
  const auto is_summed = [&](const WatchedTensor& each) {
    return kernel.has(each.slot.param, OPWRIGHT_PARAM_SUMMED);
  };
  if (seen.has_used_atomics || std::ranges::any_of(written, is_summed)) return;
  if (kernel.has(OPWRIGHT_KERNEL_UNORDERED)) {
    frame.keep_to_one_thread();
    launch(RowWatch::Order::forwards);
  }
  const std::vector<Snapshot> first = call.snapshots(written);
  launch(RowWatch::Order::backwards);
  for (size_t i = 0; i < written.size(); ++i) {
    const int64_t flat = Snapshot(call.memory(), written[i].tensor).first_difference(first[i]);
    if (flat < 0) continue;
    refuse({"rows run at the same time, as do the calls of one loop, but ",
            written[i].element_text(flat),
            " depends on their order. Read what another call writes only in a later loop. For a "
            "running total use row.scan, and for a shared sum ow::summed"});
  }
}

OPWRIGHT_END_DETAIL
