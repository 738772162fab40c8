// Converts a binary PPM picture to a PGM one, in a plain libtorch program.
//
// It holds only the plain kernel in grayscale.cu, which is written to be read. main.py runs the one
// in tuned/, which is many times faster.
#include <cstdint>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <string>

#include <opwright/torch.hpp>

// NOLINTBEGIN(bugprone-suspicious-include): the ops become part of this program.
#include "grayscale.cu"
#include "grayscale_aten.cpp"
// NOLINTEND(bugprone-suspicious-include)

namespace {

/// The next number of a header, or 0.
int64_t read_number(std::istream& file) {
  while ((file >> std::ws).peek() == '#') {
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  int32_t number = 0;
  return file >> number ? number : 0;
}

at::Tensor read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  const bool magic = file.get() == 'P' && file.get() == '6';
  const int64_t width = read_number(file);
  const int64_t height = read_number(file);
  if (!magic || width <= 0 || height <= 0 || read_number(file) != 255) {
    throw std::runtime_error(path + " is not an 8-bit binary PPM. main.py reads other formats");
  }
  file.get();
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path)) - file.tellg();
  if (!file || width * height > bytes / 3) throw std::runtime_error(path + " is cut short");
  at::Tensor image = at::empty({height, width, 3}, at::kByte);
  file.read(static_cast<char*>(image.mutable_data_ptr()), image.numel());
  return image;
}

void write_pgm(const std::string& path, const at::Tensor& gray) {
  std::ofstream file(path, std::ios::binary);
  file << "P5\n" << gray.size(1) << " " << gray.size(0) << "\n255\n";
  file.write(static_cast<const char*>(gray.const_data_ptr()), gray.numel());
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: example_grayscale <input.ppm> <output.pgm>");
  const at::Tensor image = read_ppm(argv[1]);
  if (std::filesystem::exists(argv[2]) && std::filesystem::equivalent(argv[1], argv[2])) {
    throw std::runtime_error("the output would overwrite the input");
  }
  const at::Tensor gray = grayscale(image);
  write_pgm(argv[2], gray);
  std::cout << "grayscale, plain kernel: wrote " << argv[2] << "\n";
  return gray.equal(grayscale_aten(image)) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
