// Registers ops as kernels of PyTorch. A kernel of the stable ABI is a bare function with no data,
// so each name gets a function of its own from a table.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "torch_call.hpp"

OPWRIGHT_BEGIN_DETAIL
namespace stable {

/// The kernels of one name. The caller holds the GIL, and keeps the ops alive.
class Kernels {
 public:
  Kernels() : place_(taken) {
    if (taken == kMostNames) {
      fail({"the stable adapter has room for ", kMostNames,
            " ops in one process. Set OPWRIGHT_TORCH_HOST=full"});
    }
    ++taken;
  }

  /// Other threads may be calling.
  void serve(const Op& op) const { served[place_] = &op; }

  void add(const std::string& full_name, const std::string& key) {
    Library* library = nullptr;
    abi->new_library(full_name.substr(0, full_name.find(':')).c_str(), key.c_str(), "opwright", 0,
                     &library);
    libraries_.push_back(library);
    abi->register_kernel(library, full_name.c_str(),
                         function_at(std::make_index_sequence<kMostNames>()), kVersion);
  }

  void clear() {
    for (Library* library : std::exchange(libraries_, {})) abi->delete_library(library);
  }

 private:
  static constexpr size_t kMostNames = 2048;

  OPWRIGHT_DETAIL_NO_INLINE static void run_at(size_t place, Boxed* stack, uint64_t count) {
    const Op& op = *served[place].load();
    try {
      run(op, stack, count);
    } catch (const Error& error) {
      throw Error(named_error(op, error.what()));
    }
  }

  template <size_t Nth>
  static void function(Boxed* stack, uint64_t arguments, uint64_t /*results*/) {
    run_at(Nth, stack, arguments);
  }

  template <size_t... Nth>
  BoxedKernel function_at(std::index_sequence<Nth...> /*places*/) const {
    static constexpr std::array<BoxedKernel, kMostNames> kFunctions{&function<Nth>...};
    return kFunctions[place_];
  }

  static inline std::array<std::atomic<const Op*>, kMostNames> served{};
  static inline size_t taken = 0;

  size_t place_;
  std::vector<Library*> libraries_;
};

}  // namespace stable
OPWRIGHT_END_DETAIL
