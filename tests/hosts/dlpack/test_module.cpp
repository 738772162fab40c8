// A C++ program with no framework loads libraries and calls their ops.
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <opwright/dlpack.hpp>

OPWRIGHT_KERNEL(answer, (opwright::Out<int32_t, ""> out)) { out() = 42; }
OPWRIGHT_LIBRARY(linked_in, m) { m.def(answer); }

namespace {

namespace fs = std::filesystem;
using opwright::dlpack::Array, opwright::dlpack::Function, opwright::dlpack::Module;
using opwright::dlpack::named;
using testing::Each, testing::ElementsAre, testing::HasSubstr;

/// Owns what a DLTensor points to.
template <class T>
struct Tensor {
  std::vector<T> values;
  std::vector<int64_t> shape{static_cast<int64_t>(values.size())};
  std::vector<int64_t> strides{};

  DLTensor operator*() {
    const uint8_t code = std::is_integral_v<T> ? kDLInt : kDLFloat;
    return {values.data(),
            {kDLCPU, 0},
            static_cast<int32_t>(shape.size()),
            {code, 8 * sizeof(T), 1},
            shape.data(),
            strides.empty() ? nullptr : strides.data(),
            0};
  }
};

template <class T>
std::vector<T> values(const std::vector<Array>& results) {
  const auto span = results.at(0).values<T>();
  return {span.begin(), span.end()};
}

template <class Call>
std::string error_of(const Call& call) {
  try {
    call();
  } catch (const opwright::Error& error) {
    return error.what();
  }
  return "no error";
}

Function op(const std::string& name) { return Module(OPS).op("arrays::" + name); }

std::string load_error(const std::string& path) {
  return error_of([&] { return Module(path); });
}

TEST(Function, TakesListsADTypeAndASeed) {
  const Module library(SIGNATURES);
  Tensor<float> a{{1, 2}, {1, 2}};
  Tensor<float> b{{3, 4, 5, 6}, {2, 2}};
  Tensor<float> by{{10, 100}};
  const Function scale_rows = library.op("signatures::scale_rows");
  const std::vector<Array> scaled = scale_rows(std::vector{*a, *b}, *by);
  EXPECT_THAT(values<float>({scaled.at(1)}), ElementsAre(30, 400, 50, 600));
  EXPECT_THAT(error_of([&] { scale_rows(*a, *by); }), HasSubstr("expected a list, got an array"));

  EXPECT_THAT(values<int32_t>(library.op("signatures::count_up")(2, "int32")), ElementsAre(0, 1));
  EXPECT_EQ(library.op("signatures::masked_backward")(*a, *a, *a, false).size(), 1);

  Tensor<int32_t> seed{{1, 2}};
  const Function noise = library.op("signatures::noise");
  EXPECT_EQ(values<float>(noise(3, *seed)), values<float>(noise(3, *seed)));
  EXPECT_THAT(error_of([&] { noise(3); }), HasSubstr("random needs a seed here"));
}

TEST(Module, RunsAnExample) {
  const char* path = EXAMPLES;
  std::array<float, 3> numbers{1, 2, 3};
  std::array<int64_t, 1> shape{3};
  const DLTensor x{numbers.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};

  const opwright::dlpack::Module library(path);
  const opwright::dlpack::Function add_constant = library.op("examples::add_constant");
  const opwright::dlpack::Array sum = add_constant(x, opwright::dlpack::named("value", 0.5))[0];
  const std::span<float> result = sum.values<float>();  // 1.5, 2.5, 3.5

  EXPECT_EQ(std::vector(result.begin(), result.end()), (std::vector{1.5F, 2.5F, 3.5F}));
  EXPECT_THAT(values<float>(add_constant(sum)), ElementsAre(11.5, 12.5, 13.5));
  EXPECT_EQ(error_of([&] { sum.values<double>(); }), "the array holds float32, not float64");
}

TEST(Module, ReadsOpsThatAreLinkedIn) {
  const Module self(*opwright_registry_v1());
  EXPECT_EQ(self.ops().size(), 1);
  EXPECT_THAT(values<int32_t>(self.op("linked_in::answer")()), ElementsAre(42));
  EXPECT_EQ(error_of([&] { self.op("answer"); }),
            "the library has no op answer; it has linked_in::answer");
}

TEST(Module, LoadsFormat1) {
  const Module library(FORMAT1);
  const Function scale = library.op("format1::scale");
  EXPECT_EQ(scale.info().schema, "format1::scale(Tensor x, float factor=2.5) -> Tensor");
  EXPECT_EQ(scale.info().doc, "Multiplies by a factor.");
  Tensor<float> x{{2, 4, 6, 8, 10}};
  EXPECT_THAT(values<float>(scale(*x)), ElementsAre(5, 10, 15, 20, 25));
  EXPECT_EQ(error_of([&] { scale(*x, 0); }), "format1::scale: factor: must not be zero");

  Tensor<int64_t> every_other{{7, 0, 8, 0, 9}, {3}, {2}};
  EXPECT_THAT(values<int64_t>(library.op("format1::repeat")(*every_other, std::vector{2, 0, 1})),
              ElementsAre(7, 7, 9));
}

TEST(Module, RefusesANewerFormat) {
  EXPECT_THAT(load_error(FUTURE), HasSubstr(FUTURE ": the library has format version 1000"));
}

TEST(Module, RefusesOtherFiles) {
  EXPECT_EQ(load_error("missing.so"), "cannot load missing.so: No such file or directory");
  EXPECT_THAT(load_error("."), HasSubstr("it is not a file"));
}

#ifdef __ELF__
TEST(Module, RefusesOtherLibraries) {
  Dl_info system{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&dladdr), &system), 0);
  EXPECT_THAT(load_error(system.dli_fname), HasSubstr("it is no opwright library"));
}

TEST(Module, RefusesTruncatedFilesAndText) {
  const fs::path path = fs::path(FORMAT1).parent_path().parent_path() / "truncated.so";
  fs::copy_file(FORMAT1, path, fs::copy_options::overwrite_existing);
  for (auto size = fs::file_size(path) - 1; size >= 4; size = size * 9 / 10) {
    fs::resize_file(path, size);
    EXPECT_THAT(load_error(path), HasSubstr("the file is truncated")) << size;
  }
  fs::resize_file(path, 0);
  EXPECT_THAT(load_error(path), HasSubstr("the file is empty"));
  std::ofstream(path) << "opwright_registry_v1";
  EXPECT_THAT(load_error(path), HasSubstr("it is not a shared library"));
  fs::remove(path);
}

TEST(Module, NamesThePyTorchThatALibraryNeeds) {
  std::ifstream original(OPS);
  std::string bytes(std::istreambuf_iterator<char>(original), {});
  bytes.replace(bytes.find("libc.so"), 4, "libT");  // A dependency that is not installed.
  const fs::path path = fs::path(FORMAT1).parent_path().parent_path() / "needs_torch.so";
  std::ofstream(path) << bytes << "opwright torch host for PyTorch 2.10.";
  EXPECT_THAT(load_error(path), HasSubstr("built for PyTorch 2.10 and needs that version: libT"));
  fs::remove(path);
}
#endif

TEST(Function, TakesEveryKindOfValue) {
  const Function echo = op("echo");
  EXPECT_THAT(values<double>(echo(5)), ElementsAre(5, 1, 3, 0, -1));
  const std::vector<std::vector<int>> lists{{1, 2}, {}, {4}};
  EXPECT_THAT(values<double>(echo(-5, false, "hello", lists, 7U)), ElementsAre(-5, 0, 5, 7, 7));
  EXPECT_THAT(values<double>(echo(named("maybe", std::nullopt), named("small", 1))),
              ElementsAre(1, 1, 3, 0, -1));
}

TEST(Function, NamesTheArgumentOfAWrongCall) {
  const Function echo = op("echo");
  Tensor<double> x{{1}};
  const auto refusal = [&](const auto&... args) { return error_of([&] { echo(args...); }); };
  EXPECT_THAT(refusal(), HasSubstr("arrays::echo: small is missing"));
  EXPECT_THAT(refusal(1.5), HasSubstr("small: expected an integer, got a floating-point number"));
  EXPECT_THAT(refusal(*x), HasSubstr("small: expected an integer, got an array"));
  EXPECT_THAT(refusal(128), HasSubstr("small: expected an integer from -128 to 127, got 128"));
  EXPECT_THAT(refusal(std::numeric_limits<uint64_t>::max()), HasSubstr("small: it does not fit"));
  EXPECT_THAT(refusal(1, "yes"), HasSubstr("flag: expected a bool, got a string"));
  EXPECT_THAT(refusal(1, named("small", 1)), HasSubstr("small is given twice"));
  EXPECT_THAT(refusal(named("small", 1), true), HasSubstr("follows a named one"));
  EXPECT_THAT(error_of([&] { op("copy")(1); }), HasSubstr("x: expected an array, got an integer"));
}

TEST(Function, HonoursOffsetsAndNegativeStrides) {
  Tensor<float> x{{0, 1, 2, 3, 4, 5}, {2, 2}, {-3, -1}};
  DLTensor view = *x;
  view.byte_offset = 5 * sizeof(float);
  EXPECT_THAT(values<float>(op("copy")(view)), ElementsAre(5, 4, 2, 1));
  EXPECT_THAT(values<float>(op("copy_strided")(view)), ElementsAre(5, 4, 2, 1));

  Tensor<float> tens{{10, 20, 30, 40}, {2, 2}};
  EXPECT_TRUE(op("accumulate")(view, *tens).empty());
  EXPECT_THAT(x.values, ElementsAre(0, 41, 32, 3, 24, 15));
}

TEST(Function, RefusesTensorsThatItCannotUse) {
  Tensor<float> x{{1}};
  const auto refusal = [&](auto change) {
    DLManagedTensorVersioned total{{1, 0}, nullptr, nullptr, 0, *x};
    change(total);
    return error_of([&] { op("accumulate")(total, *x); });
  };
  EXPECT_EQ(refusal([](auto&) {}), "no error");
  EXPECT_THAT(refusal([](auto& t) { t.flags = DLPACK_FLAG_BITMASK_READ_ONLY; }),
              HasSubstr("it writes total, which is read-only"));
  EXPECT_THAT(refusal([](auto& t) { t.version.major = 2; }),
              HasSubstr("total: it has DLPack version 2"));
  EXPECT_THAT(refusal([](auto& t) { t.dl_tensor.device = {kDLCUDA, 1}; }),
              HasSubstr("total is on cuda:1, but x is on cpu"));
  EXPECT_THAT(refusal([](auto& t) { t.dl_tensor.dtype.lanes = 4; }), HasSubstr("total: float32x4"));
  EXPECT_THAT(refusal([](auto& t) { t.dl_tensor.data = nullptr; }),
              HasSubstr("total: its data is null"));
  EXPECT_THAT(refusal([](auto& t) { t.dl_tensor.shape = nullptr; }),
              HasSubstr("total: its shape is null"));
  EXPECT_THAT(refusal([](auto& t) { t.dl_tensor.shape[0] = -1; }), HasSubstr("dimension 0 is -1"));
}

TEST(Function, RefusesResultsThatAreTooLarge) {
  EXPECT_THAT(error_of([] { op("visit")(uint64_t{1} << 32U); }), HasSubstr("elements overflows"));
  EXPECT_THAT(error_of([] { op("visit")(uint64_t{1} << 31U); }), HasSubstr("bytes overflows"));
}

TEST(Array, OutlivesItsCallAsAManagedTensor) {
  auto* managed = op("first")(5, 3)[0].share<DLManagedTensorVersioned>();
  EXPECT_EQ(managed->version.major, 1);
  EXPECT_EQ(managed->dl_tensor.shape[0], 3);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(managed->dl_tensor.data) % 64, 0);
  const Array copy = op("copy")(*managed)[0];
  managed->deleter(managed);

  auto* legacy = copy.share<DLManagedTensor>();
  EXPECT_EQ(legacy->dl_tensor.data, copy.borrow<DLTensor>().data);
  EXPECT_THAT(values<int64_t>(op("copy")(*legacy)), ElementsAre(0, 1, 2));
  legacy->deleter(legacy);
}

TEST(Threads, CoverNestedLoopsOnceForManyCallers) {
  const Function visit = op("visit");
  std::vector<std::thread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (int n = 0; n < 40; ++n) EXPECT_THAT(values<int64_t>(visit(n)), Each(1));
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST(Threads, AllWorkAgainAfterOneHasFailed) {
  EXPECT_EQ(error_of([] { op("visit")(50, 49); }), "arrays::visit: a worker failed");
  EXPECT_THAT(values<int64_t>(op("meet")()),
              ElementsAre(opwright::detail::ThreadPool::thread_count()));
}

}  // namespace
