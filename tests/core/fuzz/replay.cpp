// Stands in for libFuzzer: runs a target on the files of a folder, then on seeded splices of them.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "target.hpp"

namespace {

using Bytes = std::vector<uint8_t>;

void run(const Bytes& input) {
  // An allocation of the exact size lets AddressSanitizer see a read past the end.
  const Bytes exact(input.begin(), input.end());
  LLVMFuzzerTestOneInput(exact.data(), exact.size());
}

std::vector<Bytes> read_inputs(const char* folder) {
  std::vector<Bytes> inputs;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path(), std::ios::binary);
    inputs.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  std::sort(inputs.begin(), inputs.end());
  return inputs;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2, "the one argument is a folder of inputs");
  const std::vector<Bytes> inputs = read_inputs(argv[1]);
  require(!inputs.empty(), "the folder has inputs");
  for (const Bytes& input : inputs) run(input);

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto cut = [&](const Bytes& bytes) {
    return bytes.begin() + static_cast<ptrdiff_t>(random() % (bytes.size() + 1));
  };
  for (int round = 0; round < 2000; ++round) {
    const Bytes& head = inputs[random() % inputs.size()];
    const Bytes& tail = inputs[random() % inputs.size()];
    Bytes input(head.begin(), cut(head));
    input.insert(input.end(), cut(tail), tail.end());
    if (!input.empty()) input[random() % input.size()] ^= 1U << (random() % 8);
    run(input);
  }
}
