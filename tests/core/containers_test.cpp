// Sequence and Index, against the standard containers that they stand in for.
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <opwright/base/index.hpp>
#include <opwright/base/sequence.hpp>

#include "support.hpp"

namespace {

using ow::detail::Index;
using ow::detail::Sequence;

TEST(Sequence, HoldsWhatAVectorWould) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  Sequence<std::string> sequence;
  std::vector<std::string> expected;
  for (int step = 0; step < 2000; ++step) {
    if (step % 97 == 0) {
      expected.resize(random() % (expected.size() + 1));
      sequence.truncate(expected.size());
    }
    if (step % 31 == 0) sequence.reserve(random() % 200);
    expected.emplace_back(random() % 40, static_cast<char>('a' + step % 26));
    ASSERT_EQ(sequence.push_back(expected.back()), expected.back());
    ASSERT_EQ(std::vector(sequence.begin(), sequence.end()), expected);
  }
}

TEST(Sequence, AppendsItsOwnItemWhileItGrows) {
  const std::string text(40, 'x');
  Sequence<std::string> sequence;
  sequence.push_back(text);
  for (int i = 0; i < 20; ++i) sequence.push_back(sequence[0]);
  EXPECT_EQ(std::vector(sequence.begin(), sequence.end()), std::vector(21, text));
}

TEST(Sequence, IsCopiedItemByItem) {
  Sequence<std::string> original;
  original.push_back("a");
  Sequence<std::string> copy;
  copy.push_back("replaced");
  copy = original;
  original[0] = "b";
  EXPECT_EQ(std::vector(copy.begin(), copy.end()), std::vector<std::string>{"a"});
}

TEST(Sequence, DestroysEachItemOnce) {
  const auto item = std::make_shared<int>();
  {
    Sequence<std::shared_ptr<int>> first;
    for (int i = 0; i < 9; ++i) first.push_back(item);
    first.truncate(20);
    EXPECT_EQ(item.use_count(), 10);
    first.truncate(4);
    EXPECT_EQ(item.use_count(), 5);

    Sequence<std::shared_ptr<int>> second = std::exchange(first, {});
    EXPECT_TRUE(first.empty());
    EXPECT_EQ(second.size(), 4U);
    first.push_back(item);
    second = std::move(first);
    EXPECT_EQ(item.use_count(), 2);
  }
  EXPECT_EQ(item.use_count(), 1);
}

TEST(Index, HoldsWhatAMapWould) {
  std::mt19937 random(11);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::vector<int> values(500);
  Index<unsigned, int> index;
  std::map<unsigned, int*> expected;
  for (int& value : values) {
    const auto key = static_cast<unsigned>(random() % 300);
    ASSERT_EQ(index.find(key), expected.contains(key) ? expected[key] : nullptr);
    index.set(key, &value);
    expected[key] = &value;
  }
  std::vector<std::pair<unsigned, int*>> items;
  for (const auto& [key, value] : index) items.emplace_back(key, value);
  EXPECT_EQ(items, decltype(items)(expected.begin(), expected.end()));
}

TEST(Index, ComparesTextByItsCharacters) {
  int value = 0;
  Index<std::string_view, int> index;
  index.set("demo::add", &value);
  const std::string elsewhere = "demo::add";
  EXPECT_EQ(index.find(elsewhere), &value);
  EXPECT_EQ(index.find("demo::ad"), nullptr);
  EXPECT_EQ(index.find("demo::add.out"), nullptr);
}

}  // namespace
