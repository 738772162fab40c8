// A checkpoint policy that saves an op answers its second call with the results of the first. It
// never saw the hidden ones, so those are kept here, under the memory of the answer.
#pragma once

#include <map>
#include <mutex>
#include <utility>

#include <opwright/hosts/torch/compat/tensor.hpp>
#include <opwright/hosts/torch/run/torch_op.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The node of the first call owns it.
class KeptResults {
 public:
  KeptResults() = default;
  KeptResults(const KeptResults&) = delete;
  KeptResults& operator=(const KeptResults&) = delete;

  ~KeptResults() {
    const std::lock_guard lock(table().mutex);
    if (key_.first != nullptr) table().kept.erase(key_);
  }

  /// `results` has those of the inner op, with no history.
  void keep(const TorchOp& self, const c10::Storage& answer, Stack results) {
    const std::lock_guard lock(table().mutex);
    const Key key(&self, identity_of(answer));
    if (!table().kept.try_emplace(key, this).second) return;
    key_ = key;
    answer_ = answer;
    results_ = std::move(results);
  }

  /// Empty if none were kept.
  static Stack take(const TorchOp& self, const c10::Storage& answer) {
    const std::lock_guard lock(table().mutex);
    const auto found = table().kept.extract({&self, identity_of(answer)});
    if (found.empty()) return {};
    KeptResults& kept = *found.mapped();
    kept.key_ = {};
    kept.answer_ = {};
    return std::move(kept.results_);
  }

 private:
  using Key = std::pair<const TorchOp*, const void*>;

  struct Table {
    std::mutex mutex;
    std::map<Key, KeptResults*> kept;
  };

  // Never destroyed: a node may outlive it.
  static Table& table() {
    static Table& table = *new Table;
    return table;
  }

  Key key_;
  c10::Storage answer_;  // No other memory can take its address meanwhile.
  Stack results_;
};

OPWRIGHT_END_DETAIL
