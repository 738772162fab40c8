// The engine's own rules, apart from any framework.
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include <opwright/base/text.hpp>
#include <opwright/call/overlap.hpp>

#include "support.hpp"
#include "thread_host.hpp"

namespace engine_test {
namespace {

using namespace opwright::detail;

/// A small tensor with any strides, somewhere in one block of memory.
struct Layout {
  explicit Layout(std::mt19937& random)
      : item_bytes(1U << (random() % 3)), offset(200 + static_cast<int64_t>(random() % 40)) {
    for (size_t rank = random() % 4; rank > 0; --rank) {
      sizes.push_back(static_cast<int64_t>(random() % 16 == 0 ? 0 : 1 + random() % 3));
      strides.push_back(static_cast<int64_t>(random() % 61) - 30);
    }
  }

  TensorRef describe() const {
    static std::array<std::byte, 512> memory;
    return {.sizes = sizes,
            .data = memory.data() + offset,
            .item_bytes = item_bytes,
            .strides = strides.data(),
            .stride_unit = 1};
  }

  /// Each byte once for each element that has it.
  std::multiset<int64_t> bytes() const {
    std::multiset<int64_t> all;
    for (int64_t flat = 0; flat < element_count(sizes); ++flat) {
      int64_t first = offset;
      int64_t rest = flat;
      for (size_t d = 0; d < sizes.size(); rest /= sizes[d++])
        first += rest % sizes[d] * strides[d];
      for (int64_t byte = 0; byte < item_bytes; ++byte) all.insert(first + byte);
    }
    return all;
  }

  int64_t item_bytes;
  int64_t offset;
  Numbers sizes;
  Numbers strides;
};

TEST(Overlap, IsWhatCountingTheBytesFinds) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::array<int, 2> shared{};
  for (int round = 0; round < 5000; ++round) {
    const Layout a(random);
    const Layout b(random);
    const std::multiset<int64_t> others = b.bytes();
    const std::multiset<int64_t> own = a.bytes();
    bool meets = false;
    bool repeats = false;
    for (const int64_t byte : own) {
      meets = meets || others.contains(byte);
      repeats = repeats || own.count(byte) > 1;
    }
    ASSERT_EQ(share_memory(a.describe(), b.describe()), meets) << "round " << round;
    ASSERT_EQ(overlaps_itself(a.describe()), repeats) << "round " << round;
    ++shared[meets ? 1 : 0];
  }
  EXPECT_THAT(shared, testing::Each(testing::Gt(500)));
}

TEST(Overlap, SeesLargeInterleavedSlicesAndSeparateBuffers) {
  std::array<float, 2> start{};
  const Numbers size{1'000'000'000'000};
  const auto slice = [&](size_t first, const int64_t& step) {
    return TensorRef{.dtype = OPWRIGHT_FLOAT32,
                     .sizes = size,
                     .data = reinterpret_cast<std::byte*>(&start[first]),
                     .strides = &step};
  };
  EXPECT_FALSE(share_memory(slice(0, 4), slice(1, 2)));
  EXPECT_TRUE(share_memory(slice(0, 4), slice(1, 3)));

  const int64_t step = 1;
  TensorRef elsewhere = slice(0, step);
  elsewhere.buffer = &step;
  EXPECT_FALSE(share_memory(slice(0, step), elsewhere));
}

/// A library as C would write it. Its kernel gives `closure` and `wanted` as its first result.
class Reporter {
 public:
  explicit Reporter(size_t kernel_size)
      : kernel_{kernel_size, OPWRIGHT_NO_DTYPE, kDTypes.data(), &run, &data_, nullptr} {}

  Numbers report() const {
    const opwright_signature signature{sizeof(signature), 1, 2, params_.data(), {}, {}};
    const opwright_option body{sizeof(body),    nullptr, OPWRIGHT_OPTION_BODY,
                               abi_text("CPU"), {},      &signature,
                               &kernel_,        nullptr};
    opwright_declaration declaration{};
    declaration.space = declaration.name = abi_text("c");
    declaration.signature = &signature;
    return call(read_op(declaration, {&body}), {})[0].values<int64_t>();
  }

 private:
  static constexpr std::array<uint8_t, 2> kDTypes{OPWRIGHT_INT64, OPWRIGHT_INT64};

  static opwright_param result(const char* name, uint32_t flags) {
    return {sizeof(opwright_param),       abi_text(name), {}, abi_text("3"), 0, 0, 0,
            OPWRIGHT_PARAM_RESULT | flags};
  }

  static int run(const opwright_value* values, const opwright_host* host,
                 opwright_error* /*error*/) {
    if (!OPWRIGHT_HAS_FIELD(host, opwright_host, wanted)) return 0;
    auto* out = static_cast<int64_t*>(values[0].data);
    out[0] = host->closure != nullptr ? *static_cast<int64_t*>(host->closure) : -1;
    out[1] = host->wanted[0];
    out[2] = host->wanted[1];
    return 0;
  }

  int64_t data_ = 42;
  std::array<opwright_param, 2> params_{result("out", 0),
                                        result("kept", OPWRIGHT_PARAM_SAVED_ONLY)};
  opwright_kernel kernel_;
};

TEST(Interface, HandsAKernelItsClosureAndSaysWhichResultsAreWanted) {
  EXPECT_THAT(Reporter(sizeof(opwright_kernel)).report(), ElementsAre(42, 1, 0));
}

TEST(Interface, ReadsNoClosureFromAnEarlierKernel) {
  EXPECT_THAT(Reporter(offsetof(opwright_kernel, closure)).report(), ElementsAre(-1, 1, 0));
}

TEST(ValidText, KeepsCharactersAndReplacesOtherBytes) {
  EXPECT_EQ(opwright::detail::valid_text("a\u00E9\u20AC\U0001F600"), "a\u00E9\u20AC\U0001F600");
  for (const char* bytes : {"\xE9", "\x80", "\xFF"}) {
    EXPECT_EQ(opwright::detail::valid_text(bytes), "\uFFFD");
  }
  // An overlong form, a surrogate and a character that is cut off.
  EXPECT_EQ(opwright::detail::valid_text("\xC0\xAF"), "\uFFFD\uFFFD");
  EXPECT_EQ(opwright::detail::valid_text("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(opwright::detail::valid_text("\xE2\x82"), "\uFFFD\uFFFD");
}

TEST(DTypeTable, GivesEachCodeOneRowAndEachIntegerItsRange) {
  for (const DType& row : opwright::detail::kDTypes) {
    EXPECT_EQ(dtype_info(dtype_called(row.name)).name, row.name);
  }
  EXPECT_EQ(dtype_info(1000).code, OPWRIGHT_NO_DTYPE);
  EXPECT_EQ(std::pair(smallest(OPWRIGHT_INT8), largest(OPWRIGHT_INT8)),
            (std::pair<int64_t, int64_t>(-128, 127)));
  EXPECT_EQ(largest(OPWRIGHT_UINT32), UINT32_MAX);
  EXPECT_EQ(largest(OPWRIGHT_UINT64), INT64_MAX);
}

}  // namespace
}  // namespace engine_test
